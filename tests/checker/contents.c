// SPDX-License-Identifier: MIT
/* Follows each contribution through the moves, and holds the outputs to what twinrail.h says. */
#include <sys/param.h>

#include "checker.h"

static bool is(const struct checker *checker, enum twr_collective collective)
{
	return checker->call.collective == collective;
}

static bool reduces(const struct checker *checker)
{
	return is(checker, TWR_COLLECTIVE_ALL_REDUCE) || is(checker, TWR_COLLECTIVE_REDUCE) ||
	       is(checker, TWR_COLLECTIVE_REDUCE_SCATTER);
}

void cut_call(struct checker *checker)
{
	unsigned int ranks = checker->world.ranks, pieces = checker->ranks->schedule.pieces;
	struct twr_plan *plan = &checker->plan;

	*plan = (struct twr_plan){ .chunks = CHUNKS, .lanes = 1, .piece = CELL, .pieces = pieces };
	plan->bytes = ((CHUNKS - 1) * pieces + checker->calls % pieces) * CELL + GRAIN;
	if (is(checker, TWR_COLLECTIVE_BARRIER)) {
		plan->bytes = 0;
		plan->chunks = 1;
	}
	if (!checker->call.uneven)
		return;
	for (unsigned int i = 0; i < ranks * ranks; i++)
		checker->rows[i] =
			(i * i + checker->calls) * 2654435761U % (CHUNKS * CELL / GRAIN + 1);
	plan->rows = checker->rows;
	plan->bytes = GRAIN;
}

/* Moves of one stage may run in any order, so none may touch what another writes. */
static struct grain *touch_out(struct checker *checker, unsigned int rank, uint64_t offset,
			       uint32_t first_move, bool writes)
{
	struct grain *grain = &checker->ranks[rank].out[MIN(offset / GRAIN, MAX_GRAINS - 1)];
	uint32_t move = checker->moves;

	require(&checker->world, offset / GRAIN < MAX_GRAINS, "rank %u leaves its output", rank);
	require(&checker->world,
		(grain->written < first_move || grain->written == move) &&
			(!writes || grain->read < first_move || grain->read == move),
		"rank %u: two moves of a stage share output", rank);
	*(writes ? &grain->written : &grain->read) = move;
	return grain;
}

/* Where the input's byte at @offset is in the output of a call in place, or -1. */
static int64_t alias(const struct checker *checker, unsigned int rank, uint64_t offset)
{
	uint64_t bytes = checker->plan.bytes;

	if (checker->call.uneven)
		return -1;
	if (is(checker, TWR_COLLECTIVE_REDUCE_SCATTER))
		return offset / bytes == rank ? (int64_t)(offset % bytes) : -1;
	return (int64_t)(is(checker, TWR_COLLECTIVE_ALL_GATHER) ? rank * bytes + offset : offset);
}

static struct value own_term(struct checker *checker, unsigned int rank,
			     const struct twr_move *move, struct twr_piece piece,
			     uint32_t first_move)
{
	unsigned int ranks = checker->world.ranks;
	uint64_t in = twr_block_in(&checker->plan, ranks, move->block) + piece.offset;
	uint64_t out = twr_block_out(&checker->plan, ranks, move->block) + piece.offset;
	int64_t in_place = alias(checker, rank, in);

	if (move->flags & TWR_MOVE_FROM_OUT)
		return touch_out(checker, rank, out, first_move, false)->value;
	require(&checker->world,
		in_place < 0 || !touch_out(checker, rank, in_place, first_move, false)->value.call,
		"rank %u: in place, it reads input that it has overwritten", rank);
	return (struct value){ checker->calls, in, 1U << rank, piece.length, 0, false };
}

static struct value peer_term(struct checker *checker, unsigned int rank, struct twr_step heard,
			      const struct twr_move *move, unsigned int peer)
{
	const struct twr_schedule *schedule = &checker->ranks[rank].schedule;
	const struct twr_wire *wire = &checker->world.wires[rank];
	struct twr_source source = twr_term_source(wire, schedule->floods, peer, move->take);

	/* Plans size their pieces by this count. */
	require(&checker->world, source.cell < schedule->cells,
		"rank %u takes a cell beyond the schedule's count", rank);
	return *world_cell(&checker->world, rank, RECEIVE,
			   twr_take_offset(wire, &checker->plan, heard, schedule->floods,
					   source.from, source.cell),
			   false);
}

static struct value combine(struct checker *checker, unsigned int rank, struct twr_step heard,
			    const struct twr_move *move, struct twr_piece piece,
			    uint32_t first_move)
{
	struct world *world = &checker->world;
	struct value total = { checker->calls, .length = piece.length };
	bool reduce = move->flags & TWR_MOVE_REDUCE;

	require(world, twr_count_bits(move->terms) == 1 || (reduce && move->terms),
		"rank %u copies other than one term", rank);
	for (uint32_t left = move->terms; left; left &= left - 1) {
		uint32_t from = __builtin_ctz(left);
		struct value term = from == rank ?
					    own_term(checker, rank, move, piece, first_move) :
					    peer_term(checker, rank, heard, move, from);

		require(world, term.call == checker->calls && term.length == piece.length,
			"rank %u uses bytes that have not been delivered", rank);
		require(world, !total.terms || term.offset == total.offset,
			"rank %u combines different elements", rank);
		require(world, !(total.terms & term.terms), "rank %u counts a contribution twice",
			rank);
		total.offset = term.offset;
		total.terms |= term.terms;
		total.roundings = MAX(total.roundings, term.roundings + reduce);
		total.finished |= term.finished;
	}
	require(world, !reduce || (reduces(checker) && !total.finished),
		"rank %u reduces what it should copy", rank);
	total.finished |= reduce && move->flags & TWR_MOVE_FINISH;
	require(world, !total.finished || total.terms == (1U << world->ranks) - 1,
		"rank %u finishes with a contribution missing", rank);
	return total;
}

void do_moves(struct checker *checker, unsigned int number, struct twr_step heard)
{
	struct world *world = &checker->world;
	const struct rank *rank = &checker->ranks[number];
	const struct twr_schedule *schedule = &rank->schedule;
	const struct twr_stage *stage = &schedule->stages[rank->stage];
	uint32_t first_move = checker->moves + 1, given = 0;

	for (const struct twr_move *move = &schedule->moves[stage[0].moves];
	     move < &schedule->moves[stage[1].moves]; move++) {
		struct twr_piece piece =
			twr_block_piece(&checker->plan, world->ranks, rank->chunk, move->block);
		uint64_t out =
			twr_block_out(&checker->plan, world->ranks, move->block) + piece.offset;
		struct value value;

		checker->moves++;
		if (!piece.length)
			continue;
		value = combine(checker, number, heard, move, piece, first_move);
		if (move->flags & TWR_MOVE_TO_OUT)
			touch_out(checker, number, out, first_move, true)->value = value;
		if (!(move->flags & TWR_MOVE_TO_SEND))
			continue;
		require(world,
			move->give < schedule->send_cells && !(given >> move->give & 1) &&
				rank->stage < schedule->steps,
			"rank %u gives a cell that is not free", number);
		given |= 1U << move->give;
		*world_cell(world, number, SEND,
			    twr_give_offset(&world->wires[number], &checker->plan, rank->step,
					    move->give),
			    true) = value;
	}
}

/* One part of an output: so many bytes, from this offset on in the inputs of these ranks. */
struct part {
	uint64_t bytes, offset;
	uint32_t terms;
};

static struct part expected_part(const struct checker *checker, unsigned int rank,
				 unsigned int from)
{
	unsigned int ranks = checker->world.ranks;
	uint64_t bytes = checker->plan.bytes, before = 0;
	struct part part = { bytes, 0, reduces(checker) ? (1U << ranks) - 1 : 1U << from };

	if (is(checker, TWR_COLLECTIVE_REDUCE_SCATTER) || is(checker, TWR_COLLECTIVE_ALL_TO_ALL))
		part.offset = rank * bytes;
	if ((reduces(checker) && from) ||
	    (is(checker, TWR_COLLECTIVE_REDUCE) && rank != checker->call.root) ||
	    (is(checker, TWR_COLLECTIVE_BROADCAST) && from != checker->call.root))
		part.bytes = 0;
	if (!checker->call.uneven)
		return part;
	for (unsigned int to = 0; to < rank; to++)
		before += checker->rows[from * ranks + to];
	return (struct part){ checker->rows[from * ranks + rank] * GRAIN, before * GRAIN,
			      part.terms };
}

void judge_output(struct checker *checker, unsigned int rank)
{
	struct world *world = &checker->world;
	const struct grain *out = checker->ranks[rank].out;
	unsigned int written = 0, expected = 0;
	uint64_t start = 0;

	for (unsigned int from = 0; from < world->ranks; from++) {
		struct part part = expected_part(checker, rank, from);

		for (uint64_t at = 0; at < part.bytes; at += CELL, expected++) {
			struct value value = out[(start + at) / GRAIN].value;

			require(world,
				value.terms == part.terms && value.offset == part.offset + at &&
					value.length == MIN(part.bytes - at, CELL) &&
					value.finished == reduces(checker),
				"rank %u has the wrong output", rank);
			/* One move takes its terms in rank order. */
			require(world,
				value.roundings <= 1 || checker->call.algo == TWR_ALGO_HALVING ||
					checker->call.algo == TWR_ALGO_RING,
				"rank %u rounds more than once", rank);
		}
		start += part.bytes;
	}
	for (unsigned int i = 0; i < MAX_GRAINS; i++)
		written += out[i].value.call != 0;
	require(world, written == expected, "rank %u writes beside its output", rank);
}
