/* SPDX-License-Identifier: MIT */
/* Times each algorithm at a few sizes, and fits the cost model to that. */
#ifndef TWR_BENCH_TUNE_H
#define TWR_BENCH_TUNE_H

#include "bench/fit.h"
#include "bench/reduce.h"

#define TWR_TUNE_MAX_POINTS 32

struct twr_tune_report {
	struct twr_reduce_report last; /* for the device and the cabling */
	uint64_t wrong;
	unsigned int count;
	struct twr_point points[TWR_TUNE_MAX_POINTS];
	struct twr_costs costs; /* only on rank 0 */
};

/* Takes the device from @plan. */
int twr_bench_tune(struct twr_bench_team *team, const struct twr_bench_plan *plan,
		   struct twr_tune_report *report);

#endif /* TWR_BENCH_TUNE_H */
