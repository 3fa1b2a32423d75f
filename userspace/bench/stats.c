// SPDX-License-Identifier: MIT
#include "bench/stats.h"

#include <stdlib.h>

/* A short burst flatters a link that is shaped by a token bucket, so it is trusted only so far. */
#define BURST_GROWTH 8

static int compare(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left;
	uint64_t b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static unsigned int clamp(uint64_t value, unsigned int least, unsigned int most)
{
	if (value < least)
		return least;
	return value > most ? most : (unsigned int)value;
}

uint64_t twr_percentile(uint64_t *samples, size_t count, unsigned int percent)
{
	size_t place = (count * percent + 99) / 100;

	qsort(samples, count, sizeof(*samples), compare);
	return samples[place ? place - 1 : 0];
}

unsigned int twr_samples_for(uint64_t budget_ns, uint64_t each_ns)
{
	return clamp(budget_ns / (each_ns ? each_ns : 1), TWR_MIN_SAMPLES, TWR_MAX_SAMPLES);
}

unsigned int twr_next_burst(unsigned int puts, uint64_t took_ns, uint64_t target_ns,
			    unsigned int most)
{
	uint64_t fitting = puts * target_ns / (took_ns ? took_ns : 1);

	return clamp(clamp(fitting, 1, puts * BURST_GROWTH), 1, most);
}

double twr_mbit_s(double bytes, double us)
{
	return us > 0 ? bytes * 8 / us : 0;
}

double twr_bus_mbit_s(uint64_t bytes, int ranks, double us)
{
	return twr_mbit_s((double)bytes * 2 * (ranks - 1) / ranks, us);
}
