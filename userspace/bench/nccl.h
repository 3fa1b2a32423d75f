/* SPDX-License-Identifier: MIT */
/* The machine's own NCCL, opened at run time, so that it can be timed as Twinrail is. */
#ifndef TWR_BENCH_NCCL_H
#define TWR_BENCH_NCCL_H

#include "bench/pattern.h"
#include "bench/team.h"

struct twr_bench_nccl {
	int version;
	void *comm;
	int (*all_reduce)(const void *in, void *out, size_t count, int type, int op, void *comm,
			  void *stream);
	const char *(*error_text)(int result);
};

/* Collective. The communicator lasts as long as the process: ending it would wait for its graphs. */
int twr_bench_nccl_join(struct twr_bench_nccl *nccl, struct twr_bench_team *team);
int twr_bench_nccl_call(const struct twr_bench_nccl *nccl, const struct twr_batch *batch,
			unsigned int call, void *stream);

#endif /* TWR_BENCH_NCCL_H */
