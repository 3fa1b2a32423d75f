// SPDX-License-Identifier: MIT
#include "model.h"

#include <sys/param.h>

#include "build.h"

const struct twr_costs twr_spark_costs = {
	.call_ns = 2000,
	.step_ns = 8000,
	.hop_ns = 3500,
	.put_ns = 250,
	.link_mbit_s = 194400,
	.node_mbit_s = 194400,
	.copy_mbit_s = 1500000,
	.tagged_bytes = TWR_TAGGED_BYTES,
	.pack_mbit_s = TWR_GPU_PACK_MBIT_S,
};

const struct twr_costs twr_local_costs = {
	.call_ns = 1000,
	.step_ns = 5500,
	.hop_ns = 1500,
	.put_ns = 250,
	.link_mbit_s = 56000,
	.node_mbit_s = 56000,
	.copy_mbit_s = 400000,
	.tagged_bytes = TWR_TAGGED_BYTES,
	.pack_mbit_s = TWR_GPU_PACK_MBIT_S,
};

static void add_moves(struct twr_effort *effort, const struct twr_schedule *schedule,
		      unsigned int rank)
{
	uint32_t own = 0, staged = 0;

	for (unsigned int i = 0; i < schedule->stages[schedule->steps + 1].moves; i++) {
		struct twr_move move = schedule->moves[i];

		own += !!(move.terms & TWR_BIT(rank)) + !!(move.flags & TWR_MOVE_TO_OUT);
		staged += twr_count_bits(move.terms & ~TWR_BIT(rank)) +
			  !!(move.flags & TWR_MOVE_TO_SEND);
	}
	effort->moved_cells = MAX(effort->moved_cells, own + staged);
	effort->staged_cells = MAX(effort->staged_cells, staged);
}

/* Adds one rank's effort. @busiest keeps the most cells on one link, for each step. */
static void add_rank(struct twr_effort *effort, const struct twr_schedule *schedule,
		     uint32_t *busiest)
{
	uint32_t links[TWR_MAX_RANKS] = { 0 }, puts = 0, fan_cells = 0;

	for (unsigned int step = 0; step < schedule->steps; step++) {
		uint32_t now[TWR_MAX_RANKS] = { 0 }, fed = 0, cells = 0;

		for (unsigned int i = schedule->stages[step].orders;
		     i < schedule->stages[step + 1].orders; i++) {
			struct twr_order order = schedule->orders[i];
			uint32_t load = schedule->cargoes[order.cargo].cells;

			puts += order.kind != TWR_ORDER_WAIT;
			fed |= load ? TWR_BIT(order.peer) : 0;
			cells += load;
			now[order.peer] += load;
			links[order.peer] += load;
			busiest[step] = MAX(busiest[step], now[order.peer]);
			effort->link_cells = MAX(effort->link_cells, links[order.peer]);
		}
		fan_cells += fed & (fed - 1) ? cells : 0;
	}
	effort->puts = MAX(effort->puts, puts);
	effort->fan_cells = MAX(effort->fan_cells, fan_cells);
}

struct twr_effort twr_effort_of(const struct twr_schedule *schedules,
				const struct twr_topology *topology)
{
	struct twr_effort effort = { .steps = schedules->steps };
	uint32_t busiest[TWR_MAX_STAGES] = { 0 };
	unsigned int via;

	for (unsigned int rank = 0; rank < topology->ranks; rank++) {
		add_rank(&effort, &schedules[rank], busiest);
		add_moves(&effort, &schedules[rank], rank);
		if (schedules->floods && rank != topology->order[0])
			effort.hops =
				MAX(effort.hops,
				    twr_flood_route(topology, rank, topology->order[0], &via) - 1);
	}
	for (unsigned int step = 0; step < effort.steps; step++)
		effort.serial_cells += busiest[step];
	return effort;
}

static uint64_t ns_for(uint64_t bytes, uint32_t mbit_s)
{
	return bytes * 8000 / mbit_s;
}

/*
 * The first chunk pays for everything, one thing after another. Each later one adds only what the
 * scarcest resource needs for it, unless there are too few lanes to hide the first one's time.
 */
uint64_t twr_model_ns(const struct twr_costs *model, const struct twr_effort *effort,
		      const struct twr_plan *plan)
{
	uint64_t piece = MIN(plan->piece, plan->bytes);
	uint64_t engine = (uint64_t)effort->puts * model->put_ns;
	uint64_t fan = ns_for(effort->fan_cells * piece, model->node_mbit_s);
	uint64_t link = ns_for(effort->link_cells * piece, model->link_mbit_s);
	uint64_t serial = ns_for(effort->serial_cells * piece, model->link_mbit_s);
	uint64_t copies = ns_for(effort->moved_cells * piece, model->copy_mbit_s);
	uint64_t first = (uint64_t)effort->steps * model->step_ns +
			 (uint64_t)effort->hops * model->hop_ns + MAX(engine, MAX(fan, serial)) +
			 copies;
	uint64_t scarcest = MAX(MAX(engine, copies), MAX(fan, link));
	uint64_t later = plan->chunks - 1;

	return model->call_ns + first + MAX(later * scarcest, later / plan->lanes * first);
}

bool twr_packing_pays(const struct twr_costs *model, const struct twr_effort *effort)
{
	const uint64_t piece = 1 << 20;
	uint64_t wire = MAX(ns_for(effort->fan_cells * piece, model->node_mbit_s),
			    ns_for(effort->link_cells * piece, model->link_mbit_s));
	uint64_t executor = MAX(ns_for(effort->staged_cells * piece, model->pack_mbit_s),
				ns_for(effort->moved_cells * piece, model->copy_mbit_s));

	return executor < wire - wire / 8;
}
