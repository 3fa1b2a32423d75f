/* SPDX-License-Identifier: MIT */
/* Writing schedules. */
#ifndef TWR_BUILD_H
#define TWR_BUILD_H

#include "plan.h"

/* Fills @schedule, whose cell counts are this rank's own. False if there is no such schedule. */
bool twr_build(struct twr_schedule *schedule, const struct twr_topology *topology,
	       unsigned int rank, enum twr_collective collective, enum twr_algo algo,
	       unsigned int root);

/* Off a mesh: how many hops @origin's flood takes to @rank, and the neighbour that brings it. */
unsigned int twr_flood_route(const struct twr_topology *topology, unsigned int rank,
			     unsigned int origin, unsigned int *via);

/* The rest is for the files that hold the algorithms. */

struct twr_builder {
	struct twr_schedule *schedule;
	const struct twr_topology *topology;
	enum twr_collective collective;
	unsigned int rank, ranks, root;
	uint32_t neighbours;
	unsigned int moves, orders, cargoes;
	unsigned int cells; /* of the send slot, that this stage has given out */
	struct twr_cargo loads[TWR_MAX_RANKS]; /* what this stage will put, by peer */
};

#define TWR_BIT(rank) (1U << (rank))

/* Adds @move. It is also staged for each of @peers, where it lands as @cell, after any before it. */
void twr_build_move(struct twr_builder *builder, struct twr_move move, uint32_t peers,
		    unsigned int cell);
void twr_build_order(struct twr_builder *builder, enum twr_order_kind kind, unsigned int peer,
		     unsigned int origin, struct twr_cargo cargo);
/* Orders a put to every neighbour. */
void twr_build_puts(struct twr_builder *builder);
/* Begins the next stage. */
void twr_build_next(struct twr_builder *builder);
/* Both of those. */
void twr_build_step(struct twr_builder *builder);

/* Orders that pass on each rank's put in a flood, which is @cargoes[rank]. */
void twr_build_forwards(struct twr_builder *builder, const struct twr_cargo *cargoes);

bool twr_build_oneshot(struct twr_builder *builder);
bool twr_build_twoshot(struct twr_builder *builder);
bool twr_build_halving(struct twr_builder *builder);
bool twr_build_ring(struct twr_builder *builder);
bool twr_build_ordered(struct twr_builder *builder);

#endif /* TWR_BUILD_H */
