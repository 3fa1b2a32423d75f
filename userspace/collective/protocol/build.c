// SPDX-License-Identifier: MIT
/* The checker builds every schedule that there is, so the assertions here cannot fail for a user. */
#include "build.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

void twr_build_move(struct twr_builder *builder, struct twr_move move, uint32_t peers,
		    unsigned int cell)
{
	struct twr_schedule *schedule = builder->schedule;

	if (peers) {
		move.flags |= TWR_MOVE_TO_SEND;
		move.give = builder->cells++;
		schedule->send_cells = MAX(schedule->send_cells, builder->cells);
		schedule->cells = MAX(schedule->cells, cell + 1);
	}
	for (; peers; peers &= peers - 1) {
		struct twr_cargo *load = &builder->loads[__builtin_ctz(peers)];

		if (!load->cells)
			*load = (struct twr_cargo){ .from = move.give, .to = cell };
		assert(move.give == load->from + load->cells && cell == load->to + load->cells);
		load->cells++;
		load->last = move.block;
	}
	assert(builder->moves < TWR_MAX_MOVES && builder->cells <= TWR_MAX_CELLS);
	schedule->moves[builder->moves++] = move;
}

void twr_build_order(struct twr_builder *builder, enum twr_order_kind kind, unsigned int peer,
		     unsigned int origin, struct twr_cargo cargo)
{
	struct twr_schedule *schedule = builder->schedule;
	unsigned int index = 0;

	while (index < builder->cargoes &&
	       memcmp(&schedule->cargoes[index], &cargo, sizeof(cargo)) != 0)
		index++;
	assert(index < TWR_MAX_CARGOES && builder->orders < TWR_MAX_ORDERS);
	builder->cargoes = MAX(builder->cargoes, index + 1);
	schedule->cargoes[index] = cargo;
	schedule->orders[builder->orders++] = (struct twr_order){ kind, index, peer, origin };
}

/* Each rank begins with the one after it, so that no port gets everyone's first put at once. */
void twr_build_puts(struct twr_builder *builder)
{
	for (unsigned int i = 1; i < builder->ranks; i++) {
		unsigned int peer = (builder->rank + i) % builder->ranks;

		if (builder->neighbours & TWR_BIT(peer))
			twr_build_order(builder, TWR_ORDER_PUT, peer, builder->rank,
					builder->loads[peer]);
	}
}

static void end_stage(struct twr_builder *builder)
{
	struct twr_schedule *schedule = builder->schedule;

	assert(schedule->steps < TWR_MAX_STAGES);
	schedule->stages[schedule->steps + 1] =
		(struct twr_stage){ builder->moves, builder->orders };
}

void twr_build_next(struct twr_builder *builder)
{
	end_stage(builder);
	builder->schedule->steps++;
	builder->cells = 0;
	memset(builder->loads, 0, sizeof(builder->loads));
}

void twr_build_step(struct twr_builder *builder)
{
	twr_build_puts(builder);
	twr_build_next(builder);
}

static bool build_staged(struct twr_builder *builder)
{
	return builder->topology->cabling == TWR_CABLING_MESH &&
	       builder->collective == TWR_COLLECTIVE_ALL_REDUCE && twr_build_oneshot(builder);
}

bool twr_build(struct twr_schedule *schedule, const struct twr_topology *topology,
	       unsigned int rank, enum twr_collective collective, enum twr_algo algo,
	       unsigned int root)
{
	static bool (*const builds[])(struct twr_builder *) = {
		[TWR_ALGO_ONESHOT] = twr_build_oneshot, [TWR_ALGO_TWOSHOT] = twr_build_twoshot,
		[TWR_ALGO_STAGED] = build_staged,	[TWR_ALGO_HALVING] = twr_build_halving,
		[TWR_ALGO_RING] = twr_build_ring,	[TWR_ALGO_ORDERED] = twr_build_ordered,
	};
	struct twr_builder builder = {
		.schedule = schedule,
		.topology = topology,
		.collective = collective,
		.rank = rank,
		.ranks = topology->ranks,
		.root = root,
		.neighbours = twr_topology_neighbours(topology, rank),
		.cargoes = 1,
	};

	*schedule = (struct twr_schedule){ .pieces = 1, .cells = 1, .send_cells = 1 };
	if ((builder.ranks == 1 && algo != TWR_ALGO_ONESHOT) || !builds[algo](&builder))
		return false;
	end_stage(&builder);
	return true;
}
