/* SPDX-License-Identifier: MIT */
/* Repeats a measurement on every rank of a team, as often as there is time for. */
#ifndef TWR_BENCH_SAMPLER_H
#define TWR_BENCH_SAMPLER_H

#include "base/wait.h"
#include "bench/team.h"

struct twr_sample {
	uint64_t ns; /* of the timed part; zero on a rank that holds no clock */
	uint64_t wrong;
};

/* Takes one sample; @sample starts zeroed. Every rank calls it equally often. */
typedef int twr_sample_fn(void *context, struct twr_sample *sample);

struct twr_timing {
	double p50_us;
	double p99_us;
	double wire_us; /* on the local backend: the mean time in which a rank had data on its way */
	uint64_t
		sent_bytes; /* the mean payload of the rank that put most, as its engine counts it */
	unsigned int samples;
	uint64_t wrong; /* over all ranks, warm-up included */
};

/*
 * Warms up, then samples for about @budget_ns. A sample's time is the slowest rank's, divided by
 * @calls. Every rank gets the same @timing. No rank samples before all have come, or leaves before
 * all have finished.
 */
int twr_sample_team(struct twr_bench_team *team, twr_sample_fn *take, void *context,
		    uint64_t budget_ns, unsigned int calls, struct twr_timing *timing);

#endif /* TWR_BENCH_SAMPLER_H */
