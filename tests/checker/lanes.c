// SPDX-License-Identifier: MIT
/* The executors and the engines of one lane, as schedule.h describes them. */
#include <stdlib.h>
#include <string.h>

#include "checker.h"

/* Both counters wrap within the first few calls. */
#define FIRST_STEP (0U - 8)
#define FIRST_FLOOD (0U - 4)

struct checker *checker_open(const uint16_t *near, unsigned int ranks, unsigned int lane)
{
	struct twr_topology topology = twr_topology_find(near, ranks);
	struct checker *checker = calloc(1, sizeof(*checker));

	if (!checker)
		abort();
	checker->world.ranks = ranks;
	memcpy(checker->world.near, near, ranks * sizeof(*near));
	world_open(&checker->world);
	for (unsigned int number = 0; number < ranks; number++) {
		struct twr_wire *wire = &checker->world.wires[number];
		struct rank *rank = &checker->ranks[number];

		*wire = (struct twr_wire){ .rank = number,
					   .send_region = SEND,
					   .receive_region = RECEIVE };
		for (unsigned int index = 0; index + 1 < ranks; index++)
			wire->channels[index] = twr_peer_rank(number, index) + 1;
		rank->planner = twr_planner_create(&topology, number, TWR_ALGO_BY_SIZE);
		twr_plan_wire(rank->planner, wire);
		rank->step = (struct twr_step){ lane, FIRST_STEP, FIRST_FLOOD };
		rank->rung = rank->taken = twr_step_first_request(wire, rank->step);
	}
	return checker;
}

void checker_close(struct checker *checker)
{
	for (unsigned int rank = 0; rank < checker->world.ranks; rank++)
		twr_planner_destroy(checker->ranks[rank].planner);
	world_close(&checker->world);
	free(checker);
}

bool checker_has(const struct checker *checker, struct call call)
{
	return checker->ranks->planner->choices[call.collective][call.algo].schedules;
}

static uint64_t call_value(const struct checker *checker)
{
	return twr_call(checker->call.collective, checker->plan.bytes, TWR_BYTES,
			checker->call.root);
}

/* A packed put is built once for all who get it, so puts that share a cell must be the same. */
static void judge_packing(struct checker *checker, unsigned int number)
{
	const struct rank *rank = &checker->ranks[number];
	const struct twr_schedule *schedule = &rank->schedule;
	const struct twr_stage *stage = &schedule->stages[rank->stage];

	for (unsigned int i = stage[0].orders; i < stage[1].orders; i++) {
		struct twr_cargo cargo = schedule->cargoes[schedule->orders[i].cargo];

		for (unsigned int cell = 0; cell < cargo.cells; cell++) {
			struct twr_cargo first =
				twr_cargo_of(schedule, rank->stage, cargo.from + cell);

			require(&checker->world, !memcmp(&first, &cargo, sizeof(cargo)),
				"rank %u has a cell in two different puts", number);
		}
	}
}

static void ring(struct checker *checker, unsigned int number)
{
	struct world *world = &checker->world;
	const struct twr_wire *wire = &world->wires[number];
	struct rank *rank = &checker->ranks[number];
	const struct twr_schedule *schedule = &rank->schedule;
	const struct twr_stage *stage = &schedule->stages[rank->stage];
	uint32_t depth = checker->sabotage == SHALLOW_QUEUE ? world->ranks - 1 :
							      twr_ring_depth(&wire->layout);
	bool as_built = !checker->mutate && !checker->sabotage;

	require(world, !as_built || rank->rung == twr_step_first_request(wire, rank->step),
		"rank %u miscounts its requests", number);
	for (unsigned int i = stage[0].orders; i < stage[1].orders; i++, rank->rung++) {
		const struct queued *evicted = &rank->queue[(rank->rung - depth) % QUEUE];

		require(world,
			rank->rung - rank->taken < depth &&
				world->clocks[number].of[ENGINE(number)] >= evicted->taken,
			"rank %u overwrites a request that may not have been taken", number);
		rank->queue[rank->rung % QUEUE] = (struct queued){
			.request = twr_order_request(wire, &checker->plan, schedule, rank->step,
						     rank->chunk, call_value(checker),
						     schedule->orders[i]),
			.rung = world->clocks[number],
		};
	}
	if (as_built && !schedule->floods)
		judge_packing(checker, number);
	rank->awaited = twr_step_awaited(wire, schedule->floods);
}

static bool run_engine(struct checker *checker, unsigned int number)
{
	struct world *world = &checker->world;
	struct rank *rank = &checker->ranks[number];
	struct clock *clock = &world->clocks[ENGINE(number)];
	uint32_t before = rank->taken;

	for (; rank->taken != rank->rung; rank->taken++) {
		struct queued *queued = &rank->queue[rank->taken % QUEUE];
		const struct twr_request *request = &queued->request;

		clock_join(clock, &queued->rung);
		if (request->op == TWR_OP_PUT)
			world_put(world, number, request);
		else if (!world_look(world, ENGINE(number), request->signal_offset,
				     request->signal_value, ~UINT64_C(0)))
			break;
		queued->taken = clock->of[ENGINE(number)];
	}
	return rank->taken != before;
}

static void begin_chunk(struct checker *checker, unsigned int number)
{
	struct rank *rank = &checker->ranks[number];

	rank->stage = 0;
	if (rank->chunk == checker->plan.chunks)
		return;
	do_moves(checker, number, rank->step);
	ring(checker, number);
}

static bool run_executor(struct checker *checker, unsigned int number)
{
	const struct twr_wire *wire = &checker->world.wires[number];
	struct rank *rank = &checker->ranks[number];
	struct twr_step heard = rank->step;

	if (rank->chunk == checker->plan.chunks)
		return false;
	for (; rank->awaited; rank->awaited &= rank->awaited - 1) {
		unsigned int from = __builtin_ctz(rank->awaited);
		struct twr_step step = twr_step_heard(wire, heard, from);

		if (!world_look(&checker->world, number, twr_signal_offset(step, from),
				twr_signal_value(step.number, call_value(checker)), TWR_STEP_MASK))
			return false;
	}
	rank->step = twr_step_next(heard, rank->schedule.floods);
	rank->step.number += checker->sabotage == ONE_SLOT;
	rank->stage++;
	do_moves(checker, number, heard);
	if (rank->stage < rank->schedule.steps) {
		ring(checker, number);
	} else {
		rank->chunk++;
		begin_chunk(checker, number);
	}
	return true;
}

static void begin_call(struct checker *checker, struct call call)
{
	struct world *world = &checker->world;

	checker->call = call;
	checker->calls++;
	for (unsigned int number = 0; number < world->ranks; number++) {
		struct rank *rank = &checker->ranks[number];

		rank->schedule =
			rank->planner->choices[call.collective][call.algo].schedules[call.root];
		require(world,
			rank->schedule.steps &&
				!memcmp(&rank->schedule, &checker->ranks->schedule,
					offsetof(struct twr_schedule, send_cells) + 1),
			"ranks 0 and %u cut a chunk differently", number);
		if (checker->mutate)
			checker->mutate(&rank->schedule, number, checker->how);
		memset(rank->out, 0, sizeof(rank->out));
		rank->chunk = 0;
		rank->began = ++world->clocks[number].of[number];
	}
	cut_call(checker);
	for (unsigned int number = 0; number < world->ranks; number++)
		begin_chunk(checker, number);
}

static void end_call(struct checker *checker, unsigned int number)
{
	struct world *world = &checker->world;
	const struct rank *rank = &checker->ranks[number];

	require(world, rank->chunk == checker->plan.chunks && rank->taken == rank->rung,
		"deadlock: rank %u waits in stage %u", number, rank->stage);
	for (unsigned int other = 0; other < world->ranks; other++)
		require(world,
			checker->call.collective != TWR_COLLECTIVE_BARRIER ||
				world->clocks[number].of[other] >= checker->ranks[other].began,
			"rank %u may leave the barrier before rank %u comes", number, other);
}

const char *checker_run(struct checker *checker, struct call call)
{
	if (setjmp(checker->world.failed))
		return checker->world.why;
	begin_call(checker, call);
	for (bool moved = true; moved;) {
		moved = false;
		for (unsigned int rank = 0; rank < checker->world.ranks; rank++) {
			moved |= run_engine(checker, rank);
			moved |= run_executor(checker, rank);
		}
	}
	for (unsigned int rank = 0; rank < checker->world.ranks; rank++)
		end_call(checker, rank);
	for (unsigned int rank = 0; rank < checker->world.ranks; rank++)
		judge_output(checker, rank);
	return NULL;
}
