/* SPDX-License-Identifier: MIT */
/* The page of `twinrail bench --report`: results in, HTML out. It loads nothing and has no script. */
#ifndef TWR_BENCH_REPORT_PAGE_H
#define TWR_BENCH_REPORT_PAGE_H

#include <time.h>

#include "bench/result.h"
#include "control/client.h"
#include "control/map.h"
#include "doctor/checks/report.h"

enum twr_origin {
	TWR_ORIGIN_LOCAL,
	TWR_ORIGIN_EMULATED,
	TWR_ORIGIN_OTHER,
	TWR_ORIGIN_SPARKS,
};

/* A measurement that failed has a cause, and no figures. */
struct twr_page_outcome {
	char failure[TWR_BENCH_FAILURE_SIZE];
	struct twr_bench_result result;
};

struct twr_page {
	time_t date;
	enum twr_origin origin;
	unsigned int ranks;
	struct twr_cluster cluster;
	struct twr_map map; /* empty for local ranks */
	struct twr_cluster_facts facts;
	struct twr_report report;
	/* By peer; all zeros for one that is no neighbour. */
	struct twr_page_outcome links[TWR_MAX_PEERS];
	struct twr_page_outcome reduce, nccl, soak;
};

/* Sparks only if every node says so of itself. */
enum twr_origin twr_origin_of(const struct twr_cluster_facts *facts);
const char *twr_origin_name(enum twr_origin origin);

/* For twr_file_replace(); @context is a struct twr_page. */
void twr_page_write(FILE *out, const void *context);

/* Its parts. */
void twr_page_cabling(FILE *out, const struct twr_page *page);
void twr_page_bandwidth(FILE *out, const struct twr_page *page);
void twr_page_latency(FILE *out, const struct twr_page *page);

/* Every rate on a page is in one unit, which suits the speed of its halves. */
#define TWR_PAGE_RATE(page, mbit_s) twr_page_rate((char[32]){ 0 }, page, mbit_s)
const char *twr_page_rate(char text[32], const struct twr_page *page, double mbit_s);

/* Prints @markup with each $ replaced by the next argument, a string, which stays text. */
#define twr_html(out, markup, ...) twr_html_fill(out, markup, (const char *const[]){ __VA_ARGS__ })
void twr_html_fill(FILE *out, const char *markup, const char *const *texts);

#endif /* TWR_BENCH_REPORT_PAGE_H */
