/* SPDX-License-Identifier: MIT */
/*
 * Small all-reduces beside a stream of bulk puts, with both checked. A signal that overtook its data
 * would show as a wrong sum or a stale word. Only real hardware can reorder the two.
 */
#ifndef TWR_BENCH_SOAK_H
#define TWR_BENCH_SOAK_H

#include "bench/plan.h"
#include "bench/team.h"

#define TWR_SOAK_SECONDS 30

/* Calls are counted once, and the rest over all ranks. */
struct twr_soak_report {
	const char *device; /* of the all-reduces: "cpu" or "gpu" */
	uint64_t calls, wrong_elements;
	uint64_t puts, wrong_words;
};

/* Runs for at least @plan's seconds. Every rank gets the same @report. */
int twr_bench_soak(struct twr_bench_team *team, const struct twr_bench_plan *plan,
		   struct twr_soak_report *report);

static inline uint64_t twr_soak_wrong(const struct twr_soak_report *report)
{
	return report->wrong_elements + report->wrong_words;
}

#endif /* TWR_BENCH_SOAK_H */
