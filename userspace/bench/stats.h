/* SPDX-License-Identifier: MIT */
/* The arithmetic of measuring: how often to repeat, and what to make of the samples. */
#ifndef TWR_BENCH_STATS_H
#define TWR_BENCH_STATS_H

#include <stddef.h>
#include <stdint.h>

#define TWR_MIN_SAMPLES 5
#define TWR_MAX_SAMPLES 1000

/* Sorts @samples, and gives the smallest that at least @percent of them do not exceed. */
uint64_t twr_percentile(uint64_t *samples, size_t count, unsigned int percent);

/* How many samples fit in @budget_ns if one takes @each_ns, within the two limits above. */
unsigned int twr_samples_for(uint64_t budget_ns, uint64_t each_ns);

/* How many puts would last @target_ns, given that @puts took @took_ns. Grows by steps. */
unsigned int twr_next_burst(unsigned int puts, uint64_t took_ns, uint64_t target_ns,
			    unsigned int most);

double twr_mbit_s(double bytes, double us);

/* As nccl-tests defines it: what each rank must send in an ideal all-reduce, over the time. */
double twr_bus_mbit_s(uint64_t bytes, int ranks, double us);

#endif /* TWR_BENCH_STATS_H */
