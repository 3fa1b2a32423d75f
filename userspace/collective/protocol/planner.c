// SPDX-License-Identifier: MIT
#include "planner.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "build.h"
#include "packed.h"
#include "tagged.h"

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)

const char *const twr_algo_names[] = {
	[TWR_ALGO_ONESHOT] = "oneshot", [TWR_ALGO_TWOSHOT] = "twoshot",
	[TWR_ALGO_STAGED] = "staged",	[TWR_ALGO_HALVING] = "halving",
	[TWR_ALGO_RING] = "ring",	[TWR_ALGO_ORDERED] = "ordered",
	[TWR_ALGO_BY_SIZE] = NULL,
};

/*
 * How to cut what one peer gets in a step. Each put costs the engine time, which argues for
 * long ones; nothing overlaps the staging of the first ones, which argues for few and short.
 */
static const struct shape {
	uint64_t up_to;
	uint32_t lanes;
	uint32_t put;
} shapes[] = {
	{ 12 * KIB, TWR_MAX_LANES, 12 * KIB },	 { 32 * KIB, TWR_MAX_LANES, 8 * KIB },
	{ 256 * KIB, TWR_MAX_LANES, 16 * KIB },	 { 2 * MIB, TWR_MAX_LANES, 32 * KIB },
	{ UINT64_MAX, TWR_MAX_LANES, 64 * KIB },
};

/* The engine reads all of a tagged put before it posts it, so the first should be short. */
#define TAGGED_PIECE (6 * KIB)

/* @all is room for a schedule for each rank. */
static void add_choice(struct twr_planner *planner, unsigned int rank,
		       enum twr_collective collective, enum twr_algo algo, struct twr_schedule *all)
{
	const struct twr_topology *topology = &planner->topology;
	struct twr_choice *choice = &planner->choices[collective][algo];
	unsigned int roots = twr_has_root(collective) ? topology->ranks : 1;
	unsigned int cells = 1, send_cells = 1;

	/* Root 0 comes last, and its effort stands for that of any. */
	for (unsigned int root = roots; root--;) {
		for (unsigned int other = 0; other < topology->ranks; other++) {
			if (!twr_build(&all[other], topology, other, collective, algo, root))
				return;
			cells = MAX(cells, all[other].cells);
			send_cells = MAX(send_cells, all[other].send_cells);
		}
	}
	choice->effort = twr_effort_of(all, topology);
	/* A reduce's root takes in at once as much as a broadcast's gives out. */
	if (collective == TWR_COLLECTIVE_REDUCE)
		choice->effort.fan_cells =
			MAX(choice->effort.fan_cells,
			    planner->choices[TWR_COLLECTIVE_BROADCAST][algo].effort.fan_cells);
	choice->schedules = &planner->schedules[planner->schedule_count];
	planner->schedule_count += roots;
	for (unsigned int root = 0; root < roots; root++) {
		twr_build(&choice->schedules[root], topology, rank, collective, algo, root);
		choice->schedules[root].cells = cells;
		choice->schedules[root].send_cells = send_cells;
	}
}

static void add_refusal(struct twr_planner *planner)
{
	struct twr_schedule *refusal = &planner->schedules[planner->schedule_count++];

	*refusal = *planner->choices[TWR_COLLECTIVE_ALL_GATHER][TWR_ALGO_ONESHOT].schedules;
	twr_for_each(stage, refusal->stages, TWR_LENGTH(refusal->stages))
		stage->moves = 0;
	twr_for_each(cargo, refusal->cargoes, TWR_LENGTH(refusal->cargoes))
		cargo->from = TWR_ZERO_CELL;
	planner->refusal = refusal;
}

struct twr_planner *twr_planner_create(const struct twr_topology *topology, unsigned int rank,
				       enum twr_algo algo)
{
	struct twr_schedule *all = malloc(topology->ranks * sizeof(*all));
	struct twr_planner *planner =
		all ? calloc(1, sizeof(*planner) +
					twr_most_schedules(topology->ranks) * sizeof(*all)) :
		      NULL;

	if (planner) {
		planner->topology = *topology;
		planner->layout = twr_plan_layout(topology->ranks, topology->cabling, algo);
		planner->model = twr_spark_costs;
		planner->algo = algo;
	}
	for (int collective = 1; planner && collective < TWR_PLANNED_COLLECTIVES; collective++)
		for (int each = 0; each < TWR_ALGO_BY_SIZE; each++)
			add_choice(planner, rank, collective, each, all);
	if (planner)
		add_refusal(planner);
	free(all);
	return planner;
}

void twr_planner_destroy(struct twr_planner *planner)
{
	free(planner);
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
	while (b) {
		uint64_t rest = a % b;

		a = b;
		b = rest;
	}
	return a;
}

/* What a piece must be a multiple of. */
static uint64_t piece_unit(uint32_t granule, uint32_t pieces)
{
	uint64_t share = granule ? granule / common_divisor(granule, pieces) : 1;

	return share / common_divisor(share, TWR_PIECE_ALIGN) * TWR_PIECE_ALIGN;
}

static uint32_t longest_piece(const struct twr_layout *layout, const struct twr_schedule *schedule,
			      uint32_t directory)
{
	uint32_t place = schedule->floods ? layout->flood_capacity : layout->capacity;

	return MIN((place - directory) / schedule->cells,
		   layout->send_pieces * layout->capacity / schedule->send_cells - directory);
}

/* The longest piece that suits a tile. Once lanes take several turns, long puts matter more. */
static uint64_t tiled_piece(const struct twr_layout *layout, const struct twr_schedule *schedule,
			    const struct twr_need *need, uint64_t share)
{
	uint64_t piece = TWR_TILE_BYTES / layout->ranks / TWR_PIECE_ALIGN * TWR_PIECE_ALIGN;

	if (need->granule)
		return MIN(piece, TWR_NORM_CHUNK_BYTES / schedule->pieces);
	return share <= piece * layout->lanes ? piece : UINT64_MAX;
}

static bool wants_tags(const struct twr_planner *planner, const struct twr_need *need,
		       enum twr_algo algo)
{
	return need->sums_floats && algo <= TWR_ALGO_TWOSHOT && planner->layout.ranks > 1 &&
	       need->bytes && need->bytes % 16 == 0 && need->bytes <= planner->model.tagged_bytes;
}

/* A GPU speaks tags only in the kernels that have one chunk a lane, and all of it in a tile. */
static bool fits_tags(const struct twr_layout *layout, const struct twr_schedule *schedule,
		      const struct twr_plan *plan)
{
	uint32_t groups = twr_groups(plan->piece);

	return plan->chunks == plan->lanes && plan->piece * layout->ranks <= TWR_TILE_BYTES &&
	       groups <= TWR_MAX_GROUPS &&
	       groups * TWR_GROUP_BYTES <= longest_piece(layout, schedule, 0);
}

/* A flood cannot be packed, since the engines that pass a put on are told its length beforehand. */
static bool can_pack(const struct twr_layout *layout, const struct twr_schedule *schedule,
		     const struct twr_need *need)
{
	return need->packable && !need->granule && !schedule->floods && layout->ranks > 1 &&
	       (need->uneven || need->bytes > TWR_UNPACKED_BYTES) &&
	       layout->capacity / TWR_SLICE_BYTES <=
		       TWR_DIRECTORY_BYTES / sizeof(struct twr_slice_entry) &&
	       longest_piece(layout, schedule, TWR_DIRECTORY_BYTES) >= TWR_SLICE_BYTES;
}

static bool wants_packing(const struct twr_planner *planner, const struct twr_need *need,
			  enum twr_algo algo)
{
	if (planner->packing != TWR_PACK_BY_MODEL)
		return planner->packing == TWR_PACK_ALWAYS;
	return twr_packing_pays(&planner->model, &planner->choices[need->collective][algo].effort);
}

/* False if no piece fits. With @slices, the plan could be packed. */
static bool cut(const struct twr_planner *planner, const struct twr_schedule *schedule,
		const struct twr_need *need, bool slices, struct twr_plan *plan)
{
	const struct twr_layout *layout = &planner->layout;
	bool tags = wants_tags(planner, need, plan->algo);
	uint64_t unit = slices ? TWR_SLICE_BYTES : piece_unit(need->granule, schedule->pieces);
	uint64_t longest =
		longest_piece(layout, schedule, slices * TWR_DIRECTORY_BYTES) / unit * unit;
	uint64_t share = need->bytes ? howmany(need->bytes, schedule->pieces) : 1, wanted = longest;
	const struct shape *shape = shapes;

	if (!longest)
		return false;
	while (share * schedule->cells > shape->up_to)
		shape++;
	if (plan->algo != TWR_ALGO_STAGED)
		wanted = MIN(longest, roundup(shape->put / schedule->cells, TWR_PIECE_ALIGN));
	if (plan->algo < TWR_ALGO_STAGED && need->collective == TWR_COLLECTIVE_ALL_REDUCE)
		wanted = MIN(wanted, tiled_piece(layout, schedule, need, share));
	/* Data goes one way, so nothing hides the step that a lane's second chunk would add. */
	if (slices && twr_has_root(need->collective))
		wanted = MAX(wanted, MIN(longest, roundup(howmany(share, layout->lanes), unit)));
	if (tags)
		wanted = MIN(wanted, TAGGED_PIECE);
	wanted = MAX(wanted / unit, 1) * unit;
	plan->bytes = need->bytes;
	plan->pieces = schedule->pieces;
	plan->piece = roundup(howmany(share, howmany(share, wanted)), unit);
	plan->chunks = howmany(share, plan->piece);
	plan->lanes = MIN(MIN(shape->lanes, layout->lanes), plan->chunks);
	plan->tagged = tags && !slices && fits_tags(layout, schedule, plan);
	if (need->uneven) {
		plan->piece = 1U << (63 - __builtin_clzll(longest));
		plan->chunks = plan->lanes = layout->lanes;
	}
	return true;
}

static bool may_choose(const struct twr_planner *planner, const struct twr_need *need,
		       enum twr_algo algo)
{
	const struct twr_choice *choices = planner->choices[need->collective];
	bool mesh = planner->topology.cabling == TWR_CABLING_MESH;

	if (!choices[algo].schedules)
		return false;
	/* Its size is not known yet, and a flood would carry every part to every rank. */
	if (need->uneven)
		return algo == (mesh ? TWR_ALGO_ONESHOT : TWR_ALGO_RING);
	if (planner->algo < TWR_ALGO_ORDERED && choices[planner->algo].schedules)
		return algo == planner->algo;
	/* These add in rank order, so the bits of a result do not depend on its size. */
	if (need->rounds && (mesh || planner->algo == TWR_ALGO_ORDERED))
		return algo == TWR_ALGO_ONESHOT || algo == TWR_ALGO_TWOSHOT ||
		       algo == TWR_ALGO_ORDERED;
	return algo != TWR_ALGO_STAGED && algo != TWR_ALGO_ORDERED;
}

uint64_t twr_plan_ns(const struct twr_planner *planner, enum twr_collective collective,
		     const struct twr_plan *plan)
{
	return twr_model_ns(&planner->model, &planner->choices[collective][plan->algo].effort,
			    plan);
}

/* The algorithms come simplest first, and a later one must win by more than the model's noise. */
static const struct twr_schedule *choose(const struct twr_planner *planner,
					 const struct twr_need *need, struct twr_plan *plan)
{
	const struct twr_schedule *best = NULL;
	uint64_t least = 0;

	for (enum twr_algo algo = 0; algo < TWR_ALGO_BY_SIZE; algo++) {
		const struct twr_schedule *schedules =
			planner->choices[need->collective][algo].schedules;
		struct twr_plan tried = { .algo = algo };
		uint64_t ns;

		if (!may_choose(planner, need, algo) ||
		    !cut(planner, &schedules[need->root], need, false, &tried))
			continue;
		ns = twr_plan_ns(planner, need->collective, &tried);
		if (!best || ns < least - least / 32) {
			best = &schedules[need->root];
			least = ns;
			*plan = tried;
		}
	}
	return best;
}

/*
 * Packing changes no bit of a result. So it has no say in the algorithm, and where the order of a
 * sum depends on the cut, a call is cut in slices whether it is packed or not.
 */
const struct twr_schedule *twr_plan(const struct twr_planner *planner, const struct twr_need *need,
				    struct twr_plan *plan)
{
	const struct twr_schedule *schedule = choose(planner, need, plan);

	if (!schedule || !can_pack(&planner->layout, schedule, need))
		return schedule;
	plan->packed = wants_packing(planner, need, plan->algo);
	if (plan->packed || (need->rounds && plan->algo > TWR_ALGO_TWOSHOT))
		cut(planner, schedule, need, true, plan);
	return schedule;
}

void twr_plan_wire(const struct twr_planner *planner, struct twr_wire *wire)
{
	const struct twr_topology *topology = &planner->topology;
	const struct twr_schedule *barrier =
		planner->choices[TWR_COLLECTIVE_BARRIER][TWR_ALGO_ONESHOT].schedules;

	wire->layout = planner->layout;
	wire->neighbours = twr_topology_neighbours(topology, wire->rank);
	wire->forwards = barrier->stages[1].orders - twr_count_bits(wire->neighbours);
	for (unsigned int index = 0; index + 1 < topology->ranks; index++) {
		unsigned int peer = twr_peer_rank(wire->rank, index), via = peer;

		wire->hops[peer] =
			barrier->floods ? twr_flood_route(topology, wire->rank, peer, &via) : 1;
		wire->via[index] = twr_peer_index(wire->rank, via);
		wire->places[index] = twr_count_bits(twr_topology_neighbours(topology, peer) &
						     (TWR_BIT(wire->rank) - 1));
	}
}

void twr_plan_flow(const struct twr_layout *layout, struct twr_flow *flow)
{
	uint64_t even = roundup(howmany(flow->bytes, layout->pipes), TWR_PIECE_ALIGN);

	flow->piece = MIN(MAX(even, TWR_LEAST_PIECE), TWR_PIPE_CAPACITY);
	flow->pipes = MAX(MIN(howmany(flow->bytes, flow->piece), layout->pipes), 1);
}
