// SPDX-License-Identifier: MIT
/* One-shot and two-shot, in which every rank hears from every rank, and reduces in rank order. */
#include "build.h"

#define REDUCE_TO_OUT (TWR_MOVE_REDUCE | TWR_MOVE_FINISH | TWR_MOVE_TO_OUT)

#define for_each_peer(peer, builder)                          \
	for ((peer) = 0; (peer) < (builder)->ranks; (peer)++) \
		if ((peer) != (builder)->rank)

static uint32_t everyone(const struct twr_builder *builder)
{
	return TWR_BIT(builder->ranks) - 1;
}

/* Whether @rank has anything to send. */
static bool contributes(const struct twr_builder *builder, unsigned int rank)
{
	if (builder->collective == TWR_COLLECTIVE_BROADCAST)
		return rank == builder->root;
	if (builder->collective == TWR_COLLECTIVE_REDUCE)
		return rank != builder->root;
	return builder->collective != TWR_COLLECTIVE_BARRIER;
}

static struct twr_block block_between(const struct twr_builder *builder, unsigned int from,
				      unsigned int to)
{
	return (struct twr_block){ twr_gathers(builder->collective) ? from : 0,
				   twr_scatters(builder->collective) ? to : 0, 0 };
}

/* The ranks that need part @to of a rank's input. */
static uint32_t takers(const struct twr_builder *builder, unsigned int to)
{
	if (builder->collective == TWR_COLLECTIVE_REDUCE)
		return TWR_BIT(builder->root);
	return twr_scatters(builder->collective) ? TWR_BIT(to) : everyone(builder);
}

/* A flood cannot be split on its way, so there every rank gets all the parts. */
static void offer(struct twr_builder *builder, bool flood)
{
	unsigned int rank = builder->rank;

	for (unsigned int to = 0; to < (twr_scatters(builder->collective) ? builder->ranks : 1);
	     to++) {
		bool own = takers(builder, to) & TWR_BIT(rank);
		uint32_t peers = builder->neighbours & (flood ? ~0U : takers(builder, to));
		struct twr_move move = { .terms = TWR_BIT(rank),
					 .flags = own && !twr_reduces(builder->collective) ?
							  TWR_MOVE_TO_OUT :
							  0,
					 .block = block_between(builder, rank, to) };

		if (peers || move.flags)
			twr_build_move(builder, move, peers, flood ? to : 0);
	}
}

static void forward(struct twr_builder *builder)
{
	struct twr_cargo cargoes[TWR_MAX_RANKS] = { 0 };

	for (unsigned int origin = 0; origin < builder->ranks; origin++) {
		if (!contributes(builder, origin))
			continue;
		cargoes[origin].cells = twr_scatters(builder->collective) ? builder->ranks : 1;
		cargoes[origin].last = block_between(builder, origin, builder->ranks - 1);
	}
	builder->schedule->floods = 1;
	twr_build_forwards(builder, cargoes);
}

bool twr_build_oneshot(struct twr_builder *builder)
{
	bool flood = builder->topology->cabling != TWR_CABLING_MESH;
	unsigned int rank = builder->rank, peer;
	struct twr_move move = { .terms = everyone(builder),
				 .flags = REDUCE_TO_OUT,
				 .take = flood && twr_scatters(builder->collective) ? rank : 0,
				 .block = block_between(builder, rank, rank) };

	if (contributes(builder, rank))
		offer(builder, flood);
	twr_build_puts(builder);
	if (flood)
		forward(builder);
	twr_build_next(builder);
	if (twr_reduces(builder->collective)) {
		if (takers(builder, rank) & TWR_BIT(rank))
			twr_build_move(builder, move, 0, 0);
		return true;
	}
	for_each_peer(peer, builder) {
		move.terms = TWR_BIT(peer);
		move.flags = TWR_MOVE_TO_OUT;
		move.block = block_between(builder, peer, rank);
		if (contributes(builder, peer))
			twr_build_move(builder, move, 0, 0);
	}
	return true;
}

static struct twr_move piece_from(uint32_t terms, unsigned int flags, unsigned int index)
{
	return (struct twr_move){ .terms = terms, .flags = flags, .block.index = index };
}

static void all_reduce_twice(struct twr_builder *builder)
{
	unsigned int rank = builder->rank, peer;

	builder->schedule->pieces = builder->ranks;
	for_each_peer(peer, builder)
		twr_build_move(builder, piece_from(TWR_BIT(rank), 0, peer), TWR_BIT(peer), 0);
	twr_build_step(builder);
	twr_build_move(builder, piece_from(everyone(builder), REDUCE_TO_OUT, rank),
		       builder->neighbours, 0);
	twr_build_step(builder);
	for_each_peer(peer, builder)
		twr_build_move(builder, piece_from(TWR_BIT(peer), TWR_MOVE_TO_OUT, peer), 0, 0);
}

/* The root sends each byte once, and so does each of the others. */
static void broadcast_twice(struct twr_builder *builder)
{
	unsigned int rank = builder->rank, root = builder->root, peer;

	builder->schedule->pieces = builder->ranks - 1;
	for_each_peer(peer, builder)
		if (rank == root)
			twr_build_move(
				builder,
				piece_from(TWR_BIT(root), TWR_MOVE_TO_OUT, peer - (peer > root)),
				TWR_BIT(peer), 0);
	twr_build_step(builder);
	if (rank != root)
		twr_build_move(builder,
			       piece_from(TWR_BIT(root), TWR_MOVE_TO_OUT, rank - (rank > root)),
			       builder->neighbours & ~TWR_BIT(root), 0);
	twr_build_step(builder);
	for_each_peer(peer, builder)
		if (rank != root && peer != root)
			twr_build_move(
				builder,
				piece_from(TWR_BIT(peer), TWR_MOVE_TO_OUT, peer - (peer > root)), 0,
				0);
}

/* The other way round: each rank but the root adds up a piece, and hands it in. */
static void reduce_twice(struct twr_builder *builder)
{
	unsigned int rank = builder->rank, root = builder->root, peer;

	builder->schedule->pieces = builder->ranks - 1;
	for_each_peer(peer, builder)
		if (peer != root)
			twr_build_move(builder, piece_from(TWR_BIT(rank), 0, peer - (peer > root)),
				       TWR_BIT(peer), 0);
	twr_build_step(builder);
	if (rank != root)
		twr_build_move(builder,
			       piece_from(everyone(builder), TWR_MOVE_REDUCE | TWR_MOVE_FINISH,
					  rank - (rank > root)),
			       TWR_BIT(root), 0);
	twr_build_step(builder);
	for_each_peer(peer, builder)
		if (rank == root)
			twr_build_move(
				builder,
				piece_from(TWR_BIT(peer), TWR_MOVE_TO_OUT, peer - (peer > root)), 0,
				0);
}

bool twr_build_twoshot(struct twr_builder *builder)
{
	if (builder->topology->cabling != TWR_CABLING_MESH)
		return false;
	if (builder->collective == TWR_COLLECTIVE_ALL_REDUCE)
		all_reduce_twice(builder);
	else if (builder->collective == TWR_COLLECTIVE_BROADCAST && builder->ranks > 2)
		broadcast_twice(builder);
	else if (builder->collective == TWR_COLLECTIVE_REDUCE && builder->ranks > 2)
		reduce_twice(builder);
	return builder->schedule->steps;
}
