/* SPDX-License-Identifier: MIT */
/* The time of a collective at each size, or of the all-reduces inside a model's decode step. */
#ifndef TWR_BENCH_REDUCE_H
#define TWR_BENCH_REDUCE_H

#include "bench/fit.h"
#include "bench/plan.h"
#include "bench/sampler.h"

struct twr_reduce_row {
	const char *algo;
	unsigned int blocks; /* the best count for staged on a GPU, else zero */
	struct twr_timing timing; /* of one call, or of a whole decode step */
	struct twr_point point; /* the same, for the cost model */
	struct twr_timing
		unpacked; /* only if the point's plan is packed; @timing has its wrong too */
};

struct twr_reduce_report {
	const char *device; /* "cpu" or "gpu" */
	char device_name[64];
	enum twr_cabling cabling;
	int nccl_version; /* zero unless NCCL was timed */
	bool compared; /* the baselines were measured too */
	double floor_us; /* the bare doorbell round trip; only on a GPU */
	double work_us; /* a decode step without its all-reduces */
	uint64_t work_bytes; /* what is read before each of them */
	uint64_t wrong; /* elements, in all */
	unsigned int case_count; /* one for each size; one for a model */
	struct twr_reduce_case {
		uint64_t bytes;
		unsigned int calls; /* in a sample */
		struct twr_reduce_row row;
		struct twr_reduce_row baseline;
	} cases[TWR_PLAN_MAX_SIZES];
};

/* Measures @plan's model, or else its sizes. Every rank gets the same @report. */
int twr_bench_reduce(struct twr_bench_team *team, const struct twr_bench_plan *plan,
		     struct twr_reduce_report *report);

/* What one all-reduce adds to a decode step. */
static inline double twr_decode_cost_us(const struct twr_reduce_report *report,
					const struct twr_timing *timing)
{
	return (timing->p50_us - report->work_us) / report->cases[0].calls;
}

#endif /* TWR_BENCH_REDUCE_H */
