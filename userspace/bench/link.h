/* SPDX-License-Identifier: MIT */
/* The speed and the latency of a channel. */
#ifndef TWR_BENCH_LINK_H
#define TWR_BENCH_LINK_H

#include <stdbool.h>

#include "bench/team.h"

struct twr_link_row {
	unsigned int rails;
	double mbit_s;
	double relaxed_mbit_s; /* zero unless it was asked for */
	double latency_us; /* half a round trip */
	uint64_t wrong; /* 8-byte words */
};

/* @team has two ranks. Both get the same @rows, in which a rank's row is for what it sends. */
int twr_bench_link(struct twr_bench_team *team, bool relaxed, struct twr_link_row rows[2]);

#endif /* TWR_BENCH_LINK_H */
