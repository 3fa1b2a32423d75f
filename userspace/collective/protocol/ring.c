// SPDX-License-Identifier: MIT
/*
 * Schedules that go from neighbour to neighbour, on a ring or a line.
 *
 * Each block has a centre: the rank that it is reduced to or spreads from. It takes the shorter way
 * to every other rank, so both ways are used at once and a ring needs half the usual steps. On an
 * even ring the opposite rank is as far either way, and a block goes as two halves, one each way.
 */
#include <stdlib.h>
#include <sys/param.h>

#include "build.h"

#define NOWHERE 99

/* Places are indexes into the topology's order, and may run past its ends. A way is -1 or +1. */
struct ring {
	const struct twr_topology *topology;
	int ranks;
	int place; /* this rank's */
	bool closed;
	bool circles; /* each half goes all the way round, so that a centre sends each byte once */
	int halves;
	int depth; /* the most hops from a centre */
};

#define for_each_way(way) for ((way) = -1; (way) <= 1; (way) += 2)

static int place_of(const struct twr_topology *topology, unsigned int rank)
{
	int place = 0;

	while (topology->order[place] != rank)
		place++;
	return place;
}

static struct ring ring_of(const struct twr_topology *topology, unsigned int rank)
{
	struct ring ring = { topology, topology->ranks, place_of(topology, rank), .halves = 1 };

	ring.closed = topology->cabling != TWR_CABLING_LINE && ring.ranks > 2;
	ring.depth = ring.closed ? ring.ranks / 2 : ring.ranks - 1;
	return ring;
}

static int wrap(const struct ring *ring, int place)
{
	return (place % ring->ranks + ring->ranks) % ring->ranks;
}

static unsigned int rank_at(const struct ring *ring, int place)
{
	return ring->topology->order[wrap(ring, place)];
}

/* The hops that @half takes from @centre to @place, negative if against the order. */
static int reach(const struct ring *ring, int centre, int place, int half)
{
	int ahead = wrap(ring, place - centre);

	if (!ring->closed)
		return wrap(ring, centre) == centre && wrap(ring, place) == place ? place - centre :
										    NOWHERE;
	if (ring->circles)
		return half && ahead ? ahead - ring->ranks : ahead;
	return 2 * ahead + half > ring->ranks ? ahead - ring->ranks : ahead;
}

/* Whether @half of @centre's block goes @hops the way that their sign gives. */
static bool goes(const struct ring *ring, int centre, int hops, int half)
{
	return reach(ring, centre, centre + hops, half) == hops;
}

/* The neighbour on @way, if it is further from the centre that is @hops behind this rank. */
static uint32_t beyond(const struct ring *ring, int hops, int way, int half)
{
	if (!goes(ring, ring->place - way * hops, way * (hops + 1), half))
		return 0;
	return TWR_BIT(rank_at(ring, ring->place + way));
}

static struct twr_block block_of(const struct twr_builder *builder, const struct ring *ring,
				 int centre, int half)
{
	unsigned int rank = rank_at(ring, centre);

	switch (builder->collective) {
	case TWR_COLLECTIVE_ALL_REDUCE:
		return (struct twr_block){ .index = rank * ring->halves + half };
	case TWR_COLLECTIVE_ALL_GATHER:
		return (struct twr_block){ .from = rank, .index = half };
	case TWR_COLLECTIVE_REDUCE_SCATTER:
		return (struct twr_block){ .to = rank, .index = half };
	default:
		return (struct twr_block){ .index = half };
	}
}

static bool is_centre(const struct twr_builder *builder, const struct ring *ring, int place)
{
	return !twr_has_root(builder->collective) || rank_at(ring, place) == builder->root;
}

/* The furthest ranks begin, so that every block reaches its centre in the same, last step. */
static void converge(struct twr_builder *builder, const struct ring *ring)
{
	int way;

	for (int hops = ring->depth; hops; hops--) {
		for_each_way(way) {
			int centre = ring->place - way * hops;

			for (int half = 0; half < ring->halves; half++) {
				uint32_t outer = beyond(ring, hops, way, half);
				struct twr_move move = { TWR_BIT(builder->rank) | outer,
							 outer ? TWR_MOVE_REDUCE : 0, half, 0,
							 block_of(builder, ring, centre, half) };

				if (goes(ring, centre, way * hops, half) &&
				    is_centre(builder, ring, centre))
					twr_build_move(builder, move,
						       TWR_BIT(rank_at(ring, ring->place - way)),
						       half);
			}
		}
		twr_build_step(builder);
	}
}

/* Puts this rank's own block in its output, from both sides if it @converged. */
static void centre_moves(struct twr_builder *builder, const struct ring *ring, bool converged,
			 bool passes)
{
	for (int half = 0; half < ring->halves && is_centre(builder, ring, ring->place); half++) {
		uint32_t sides = beyond(ring, 0, -1, half) | beyond(ring, 0, 1, half);
		struct twr_move move = { TWR_BIT(builder->rank), TWR_MOVE_TO_OUT, half, 0,
					 block_of(builder, ring, ring->place, half) };

		if (converged) {
			move.terms |= sides;
			move.flags |= TWR_MOVE_REDUCE | TWR_MOVE_FINISH;
		}
		twr_build_move(builder, move, passes ? sides : 0, half);
	}
}

static void spread(struct twr_builder *builder, const struct ring *ring)
{
	int way;

	for (int hops = 1; hops <= ring->depth; hops++) {
		twr_build_step(builder);
		for_each_way(way) {
			int centre = ring->place - way * hops;

			for (int half = 0; half < ring->halves; half++) {
				struct twr_move move = { TWR_BIT(rank_at(ring, ring->place - way)),
							 TWR_MOVE_TO_OUT, half, 0,
							 block_of(builder, ring, centre, half) };

				if (goes(ring, centre, way * hops, half) &&
				    is_centre(builder, ring, centre))
					twr_build_move(builder, move, beyond(ring, hops, way, half),
						       half);
			}
		}
	}
}

/* Where blocks are not halved, every second centre takes the other way to the opposite rank. */
static int turn_of(const struct ring *ring, int centre)
{
	return wrap(ring, centre) % 2;
}

/* What the centre @hops behind sent this way: cell n is for the rank n further on. */
static void pass_parts(struct twr_builder *builder, const struct ring *ring, int hops, int way)
{
	int centre = ring->place - way * hops;

	for (int left = !hops; goes(ring, centre, way * (hops + left), turn_of(ring, centre));
	     left++) {
		struct twr_move move = {
			.terms = TWR_BIT(rank_at(ring, ring->place - (hops ? way : 0))),
			.flags = left ? 0 : TWR_MOVE_TO_OUT,
			.take = left,
			.block = { rank_at(ring, centre), rank_at(ring, ring->place + way * left),
				   0 },
		};

		twr_build_move(builder, move, left ? TWR_BIT(rank_at(ring, ring->place + way)) : 0,
			       left - 1);
	}
}

static void all_to_all(struct twr_builder *builder, const struct ring *ring)
{
	unsigned int rank = builder->rank;
	struct twr_move own = { TWR_BIT(rank), TWR_MOVE_TO_OUT, 0, 0, { rank, rank, 0 } };
	int way;

	twr_build_move(builder, own, 0, 0);
	for (int hops = 0; hops <= ring->depth; hops++) {
		if (hops)
			twr_build_step(builder);
		for_each_way(way)
			pass_parts(builder, ring, hops, way);
	}
}

/* Whether a block ends on other ranks than its centre. */
static bool spreads(const struct twr_builder *builder)
{
	return builder->collective == TWR_COLLECTIVE_ALL_REDUCE ||
	       !twr_reduces(builder->collective);
}

static void count_pieces(struct twr_builder *builder, const struct ring *ring)
{
	builder->schedule->pieces =
		ring->halves * (builder->collective == TWR_COLLECTIVE_ALL_REDUCE ? ring->ranks : 1);
}

bool twr_build_ring(struct twr_builder *builder)
{
	struct ring ring = ring_of(builder->topology, builder->rank);
	enum twr_collective collective = builder->collective;
	int root = place_of(builder->topology, builder->root);

	if (collective == TWR_COLLECTIVE_BARRIER)
		return false;
	if (collective == TWR_COLLECTIVE_ALL_TO_ALL) {
		all_to_all(builder, &ring);
		return true;
	}
	if (twr_has_root(collective)) {
		ring.circles = ring.closed;
		ring.depth = ring.closed ? ring.ranks - 1 : MAX(root, ring.ranks - 1 - root);
	}
	ring.halves = ring.circles || (ring.closed && ring.ranks % 2 == 0) ? 2 : 1;
	count_pieces(builder, &ring);
	if (twr_reduces(collective))
		converge(builder, &ring);
	centre_moves(builder, &ring, twr_reduces(collective), spreads(builder));
	if (spreads(builder))
		spread(builder, &ring);
	return true;
}

/* Passes on the terms for the centre that is @hops ahead on @way: cell n is from n ranks behind. */
static void pass_terms(struct twr_builder *builder, const struct ring *ring, int hops, int way)
{
	int place = ring->place, centre = place + way * hops;

	for (int back = 0;
	     is_centre(builder, ring, centre) &&
	     goes(ring, place - way * back, way * (back + hops), turn_of(ring, place - way * back));
	     back++) {
		struct twr_move move = { .terms = TWR_BIT(rank_at(ring, place - (back ? way : 0))),
					 .take = back ? back - 1 : 0,
					 .block = block_of(builder, ring, centre, 0) };

		twr_build_move(builder, move, TWR_BIT(rank_at(ring, place + way)), back);
	}
}

/* Every term reaches its centre in the same step, so one move adds them all and rounds once. */
bool twr_build_ordered(struct twr_builder *builder)
{
	struct ring ring = ring_of(builder->topology, builder->rank);
	struct twr_move sum = { .terms = TWR_BIT(builder->ranks) - 1,
				.flags = TWR_MOVE_REDUCE | TWR_MOVE_FINISH | TWR_MOVE_TO_OUT,
				.block = block_of(builder, &ring, ring.place, 0) };
	uint32_t sides = beyond(&ring, 0, -1, 0) | beyond(&ring, 0, 1, 0);
	int way;

	if (builder->topology->cabling == TWR_CABLING_MESH || !twr_reduces(builder->collective))
		return false;
	count_pieces(builder, &ring);
	for (int hops = ring.depth; hops; hops--) {
		for_each_way(way)
			pass_terms(builder, &ring, hops, way);
		twr_build_step(builder);
	}
	if (is_centre(builder, &ring, ring.place))
		twr_build_move(builder, sum, spreads(builder) ? sides : 0, 0);
	if (spreads(builder))
		spread(builder, &ring);
	return true;
}

/* Nearer origins first: an engine takes its orders in turn, and theirs come first. */
void twr_build_forwards(struct twr_builder *builder, const struct twr_cargo *cargoes)
{
	struct ring ring = ring_of(builder->topology, builder->rank);
	int way;

	for (int hops = 1; hops < ring.depth; hops++) {
		for_each_way(way) {
			int centre = ring.place - way * hops;
			unsigned int origin = rank_at(&ring, centre);

			if (!beyond(&ring, hops, way, turn_of(&ring, centre)))
				continue;
			twr_build_order(builder, TWR_ORDER_WAIT, rank_at(&ring, ring.place - way),
					origin, (struct twr_cargo){ 0 });
			twr_build_order(builder, TWR_ORDER_FORWARD,
					rank_at(&ring, ring.place + way), origin, cargoes[origin]);
		}
	}
}

unsigned int twr_flood_route(const struct twr_topology *topology, unsigned int rank,
			     unsigned int origin, unsigned int *via)
{
	struct ring ring = ring_of(topology, rank);
	int centre = place_of(topology, origin);
	int hops = reach(&ring, centre, ring.place, turn_of(&ring, centre));

	*via = rank_at(&ring, ring.place + (hops < 0 ? 1 : -1));
	return abs(hops);
}
