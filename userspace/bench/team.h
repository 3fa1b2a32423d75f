/* SPDX-License-Identifier: MIT */
/*
 * The ranks of one benchmark, with channels of their own to keep in step and to pool figures.
 * So neither timing nor checking leans on the collective that is being measured. They form a chain
 * along the cables, so on a ring no channel goes beyond a neighbour.
 */
#ifndef TWR_BENCH_TEAM_H
#define TWR_BENCH_TEAM_H

#include <twinrail.h>

#include "bench/stats.h"
#include "control/rendezvous.h"

/* How long a rank waits for one that is alive but late. */
#define TWR_BENCH_TEAM_TIMEOUT_MS 60000

/* The team's channels have this slot and the ones after it free, and the ring this doorbell. */
#define TWR_BENCH_TEAM_FREE_SLOT 1
#define TWR_BENCH_TEAM_FREE_DOORBELL 1
#define TWR_BENCH_TEAM_DEPTH 128

struct twr_bench_team {
	/* The caller fills these, and zeroes the rest. */
	struct twr_domain *domain;
	const char *job; /* the secret that its ranks join on, since workers run as nobody */
	int rank;
	int ranks;
	void (*progress)(const char *text); /* may be NULL */

	struct twr_team found;
	struct twr_ring *ring;
	struct twr_region_info mail;
	struct twr_channel *channels[TWR_MAX_RANKS];
	uint32_t handles[TWR_MAX_RANKS];
	int before, after; /* this rank's neighbours in the chain, or -1 */
	uint64_t exchanges;
	unsigned int communicators; /* made so far; each needs a name of its own */
};

enum twr_pool {
	TWR_POOL_MAX,
	TWR_POOL_SUM,
};

/*
 * Waits for all the ranks. @rails is as in struct twr_channel_options. Whether or not it succeeds,
 * call twr_bench_team_leave(); closing the domain then releases the rest.
 */
int twr_bench_team_join(struct twr_bench_team *team, uint32_t rails);
/* A rank that still waits for this one fails at once. */
void twr_bench_team_leave(struct twr_bench_team *team);

/* Gives every rank the pooled @values, of which there are at most TWR_MAX_SAMPLES. */
int twr_bench_team_pool(struct twr_bench_team *team, uint64_t *values, unsigned int count,
			enum twr_pool how);
int twr_bench_team_barrier(struct twr_bench_team *team);

/* Allocates a region and lets its neighbours in the chain put into it as @slot. */
int twr_bench_team_share(struct twr_bench_team *team, struct twr_region_info *info, size_t length,
			 unsigned int slot, unsigned int flags);

void twr_bench_team_progress(const struct twr_bench_team *team, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#endif /* TWR_BENCH_TEAM_H */
