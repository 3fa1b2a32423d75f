// SPDX-License-Identifier: MIT
/* The two ends of a pipe, as pipe.h describes them. */
#include "checker.h"

#define TURNS 7U
#define CALL twr_call(TWR_COLLECTIVE_MESSAGE, CELL, TWR_BYTES, 0)

/* Each doorbell has a queue of its own, so a put knows only what its executor knew. */
static void put(struct world *world, unsigned int rank, struct twr_turn turn, bool sends)
{
	struct twr_request request = twr_pipe_request(&world->wires[rank], turn, sends, CALL, CELL);

	world->clocks[ENGINE(rank)] = world->clocks[rank];
	world_put(world, rank, &request);
}

static uint32_t name_of(unsigned int from, unsigned int to, struct twr_turn turn)
{
	return (from * TWR_MAX_RANKS + to) << 16 | turn.pipe << 8 | turn.number;
}

static bool try_send(struct checker *checker, unsigned int rank, struct twr_turn turn)
{
	struct world *world = &checker->world;
	const struct twr_layout *layout = &world->wires[rank].layout;
	uint32_t slot = twr_pipe_slot(layout, rank, turn);

	if (checker->sabotage != NO_CREDITS &&
	    !world_look(world, rank, twr_pipe_signal_offset(layout, slot, true),
			twr_credit_value(turn.number), ~UINT64_C(0)))
		return false;
	*world_cell(world, rank, SEND, twr_pipe_send_offset(layout, slot), true) =
		(struct value){ 1, name_of(rank, turn.peer, turn), .length = CELL };
	put(world, rank, turn, true);
	return true;
}

static void receive(struct checker *checker, unsigned int rank, struct twr_turn turn)
{
	struct world *world = &checker->world;
	const struct twr_layout *layout = &world->wires[rank].layout;
	uint32_t slot = twr_pipe_slot(layout, rank, turn);
	struct value value;

	require(world,
		world_look(world, rank, twr_pipe_signal_offset(layout, slot, false),
			   twr_signal_value(turn.number, CALL), TWR_STEP_MASK),
		"deadlock: rank %u waits for a message", rank);
	if (checker->sabotage == EARLY_CREDITS)
		put(world, rank, turn, false);
	value = *world_cell(world, rank, RECEIVE, twr_pipe_receive_offset(layout, slot), false);
	require(world, value.offset == name_of(turn.peer, rank, turn) && value.length == CELL,
		"rank %u receives the wrong chunk", rank);
	if (checker->sabotage != EARLY_CREDITS)
		put(world, rank, turn, false);
}

/* The ends of other pipes share the clocks, but they have all finished, or not begun. */
static void run_pipe(struct checker *checker, unsigned int from, unsigned int to, uint32_t pipe)
{
	struct twr_turn sent = { to, pipe, 0 }, received = { from, pipe, 0 };

	for (; received.number < TURNS; received.number++) {
		while (sent.number < TURNS && try_send(checker, from, sent))
			sent.number++;
		require(&checker->world, sent.number >= TWR_SLOTS,
			"rank %u cannot send ahead of the receiver", from);
		receive(checker, to, received);
	}
}

static void run_pipes(struct checker *checker)
{
	struct world *world = &checker->world;
	const struct twr_layout *layout = &world->wires->layout;

	require(world,
		layout->pipes * TWR_SLOTS * TWR_PIPE_CAPACITY >= TWR_EAGER_BYTES &&
			layout->pipes * (world->ranks - 1) <= TWR_MAX_PIPES,
		"there are too few pipes, or too many");
	for (unsigned int from = 0; from < world->ranks; from++)
		for (uint32_t peers = world->near[from]; peers; peers &= peers - 1)
			for (uint32_t pipe = 0; pipe < layout->pipes; pipe++)
				run_pipe(checker, from, __builtin_ctz(peers), pipe);
}

const char *checker_run_pipes(struct checker *checker)
{
	if (setjmp(checker->world.failed))
		return checker->world.why;
	run_pipes(checker);
	return NULL;
}
