/* SPDX-License-Identifier: MIT */
/* What the parts of `twinrail bench` share. Functions that return int give an enum twr_exit. */
#ifndef TWR_CLI_BENCH_H
#define TWR_CLI_BENCH_H

#include "base/words.h"
#include "bench/result.h"
#include "control/client.h"
#include "lib/pace.h"

/* Of a worker's arguments, and of what ranks then say to each other. */
#define TWR_BENCH_PROTOCOL 3

enum twr_bench_kind {
	TWR_BENCH_LINK,
	TWR_BENCH_DECODE,
	TWR_BENCH_ALLREDUCE, /* and from here, one for each enum twr_bench_op */
	TWR_BENCH_PROJECTION = TWR_BENCH_ALLREDUCE + TWR_BENCH_OPS,
	TWR_BENCH_TUNE,
	TWR_BENCH_SOAK,
	TWR_BENCH_REPORT, /* which has no name, and no worker of its own */
};

/* By enum twr_bench_kind, and by enum twr_type less one. Each ends with NULL. */
extern const char *const twr_bench_kinds[];
extern const char *const twr_bench_types[];

struct twr_bench {
	enum twr_bench_kind kind;
	struct twr_bench_plan plan;
	struct twr_model model; /* which the plan points to, if it has one */
	bool help;
	bool json;
	unsigned int rails; /* as --rails has it; zero for all */
	unsigned int local; /* how many ranks run here as threads; zero across the cluster */
	struct twr_pace pace; /* of their wire */
	unsigned int cabling; /* one more than the enum twr_cabling of --cabling, or zero */
	const char *report; /* the page's path */
	char *failure; /* if not NULL, it takes the first complaint in place of standard error */

	/* A worker is told these; the node that starts a benchmark makes them. */
	bool worker;
	unsigned int protocol;
	char job[64];
	unsigned int rank;
	unsigned int ranks;
};

struct twr_link_result {
	char ends[2][TWR_NAME_SIZE];
	struct twr_link_row rows[2];
};

/* bench_args.c */

int twr_bench_parse(struct twr_bench *bench, int argc, char **argv);
void twr_bench_help(void);
/* What twr_bench_parse() turns back into @bench, on the worker for @rank. */
void twr_bench_worker_args(const struct twr_bench *bench, unsigned int rank,
			   struct twr_words *args);

/* bench_config.c */

/* @path is a config.json, or its folder. Returns 0 or -errno. */
int twr_bench_read_config(const char *path, struct twr_model *model);

/* bench_ranks.c */

/* Runs one rank in this thread. Returns 0 or -errno. */
int twr_bench_rank(const struct twr_bench *bench, unsigned int rank,
		   struct twr_bench_result *result);
/*
 * Runs all @bench->ranks under a new job name: as threads, or rank 0 here and a worker on each of
 * @peers. If that fails it says why and ends the process, since a rank may be beyond recall.
 */
void twr_bench_run_ranks(struct twr_bench *bench, const struct twr_cluster_peer *peers,
			 struct twr_bench_result *result);

/* bench_model.c */

int twr_bench_print_projection(const struct twr_bench *bench);
/* Saves the constants, and shows them. */
int twr_bench_keep_tuning(const struct twr_bench *bench, const struct twr_bench_result *result);

/* bench_report.c */

int twr_bench_report(const struct twr_bench *bench, const struct twr_cluster *cluster);

/* bench_print.c */

struct twr_json;

const char *twr_bench_cabling(enum twr_cabling cabling, unsigned int ranks);
/* Where the figures were taken. */
void twr_bench_print_setting(const char *title, const struct twr_bench *bench, const char *backend,
			     const struct twr_reduce_report *report);
void twr_bench_setting_json(struct twr_json *json, const struct twr_bench *bench,
			    const char *backend, const struct twr_reduce_report *report);
void twr_bench_progress(const char *text);
void twr_bench_progress_end(void);
void twr_bench_print_links(const struct twr_bench *bench, const char *backend,
			   const struct twr_link_result *links, unsigned int count);
void twr_bench_print_reduce(const struct twr_bench *bench, const char *backend,
			    const struct twr_reduce_report *report);
void twr_bench_print_soak(const struct twr_bench *bench, const char *backend,
			  const struct twr_soak_report *report);

#endif /* TWR_CLI_BENCH_H */
