/* SPDX-License-Identifier: MIT */
/* The moves of any schedule's stage. Each warp takes a slice of a move at a time. */
#ifndef TWR_COLLECTIVE_CUDA_MOVES_CUH
#define TWR_COLLECTIVE_CUDA_MOVES_CUH

#include "packed.cuh"
#include "reduce.cuh"

/* What a lane has packed. It is in shared memory. */
struct tally {
	uint32_t filled
		[TWR_MAX_CELLS]; /* the body of each of this stage's puts, by its first cell */
	twr_savings savings;
};

/* Where a lane is in its schedule. */
struct place {
	const twr_work_launch &work;
	const twr_schedule &schedule;
	const twr_plan &plan;
	struct tally &tally;
	uint64_t chunk;
	uint32_t stage;
	const twr_step &step; /* the lane's, which is the one that a move stages for */
};

/* The step whose puts a move may read. */
TWR_SHARED twr_step heard(const place &place)
{
	return { place.step.lane, place.step.number - 1,
		 place.step.floods - (place.schedule.floods != 0) };
}

/* @length bytes of a move, from @skip on in its piece. */
struct slice {
	twr_move move;
	const char *own; /* this rank's term */
	char *out;
	uint32_t skip, length;
};

TWR_SHARED twr_source term_source(const place &place, twr_move move, uint32_t peer)
{
	return twr_term_source(&place.work.launch.port.wire, place.schedule.floods, peer,
			       move.take);
}

/* The source's cell, or in a packed call the put that has it. */
TWR_SHARED const char *received(const place &place, twr_source source)
{
	const twr_port &port = place.work.launch.port;

	return port.receive + twr_take_offset(&port.wire, &place.plan, heard(place),
					      place.schedule.floods, source.from,
					      place.plan.packed ? 0 : source.cell);
}

TWR_SHARED char *send_cell(const place &place, uint32_t cell)
{
	const twr_port &port = place.work.launch.port;

	return port.send + twr_give_offset(&port.wire, &place.plan, place.step, cell);
}

/* More than one only for an average that is complete. */
TWR_SHARED uint32_t divisor(const twr_launch &launch, twr_move move)
{
	bool divides = TWR_CALL_REDUCTION(launch.call) == TWR_AVG && move.flags & TWR_MOVE_FINISH;

	return divides ? launch.port.wire.layout.ranks : 1;
}

TWR_SHARED void move_plain(const place &place, const slice &slice)
{
	const twr_launch &launch = place.work.launch;
	twr_move move = slice.move;
	uint32_t count = __popc(move.terms), stride = 1U << twr_slice_shift(count);
	char *term = warp_tile();

#pragma unroll 1
	for (uint32_t left = move.terms; left; left &= left - 1, term += stride) {
		uint32_t from = __ffs(left) - 1;
		bool own = from == launch.port.wire.rank;

		pull(term,
		     own ? slice.own : received(place, term_source(place, move, from)) + slice.skip,
		     own ? slice.length : padded(slice.length));
	}
	await_pulls();
	if (move.flags & TWR_MOVE_REDUCE) {
		reduce(launch.call, { count, stride, slice.length, TWR_CALL_REDUCTION(launch.call),
				      divisor(launch, move) });
		__syncwarp();
	}
	if (move.flags & TWR_MOVE_TO_SEND)
		copy_as<uint4>(send_cell(place, move.give) + slice.skip, warp_tile(),
			       padded(slice.length));
	if (move.flags & TWR_MOVE_TO_OUT)
		push(slice.out, slice.length);
	__syncwarp();
}

/* Leaves the move's result in @column, with the same bits as reduce() gives. */
TWR_SHARED bool combine_packed(const place &place, const slice &slice, column &column)
{
	const twr_launch &launch = place.work.launch;
	uint32_t rank = launch.port.wire.rank, terms = slice.move.terms;
	float2 totals[TWR_COLUMN_WORDS];
	uint64_t entry = 0;

	/* Thread n reads rank n's entry, so that one trip to host memory finds them all. */
	if (column_number() != rank && terms >> column_number() & 1) {
		twr_source source = term_source(place, slice.move, column_number());

		entry = read_entry(received(place, source),
				   twr_entry_index(&place.plan, source.cell, slice.skip));
	}
#pragma unroll
	for (float2 &total : totals)
		total = { -0.0F, -0.0F };
#pragma unroll 1
	for (; terms; terms &= terms - 1) {
		uint32_t from = __ffs(terms) - 1;

		if (from == rank) {
			column = read_column(slice.own, slice.length);
		} else if (twr_source source = term_source(place, slice.move, from);
			   !take_slice(column, received(place, source),
				       place.schedule.cells * place.plan.piece,
				       __shfl_sync(WHOLE_WARP, entry, from), slice.length,
				       heard(place).number)) {
			if (!column_number())
				report(launch.port, launch.call,
				       blame(launch.port, TWR_CAUSE_CORRUPT, source.from, 0));
			return false;
		}
		if (!(slice.move.flags & TWR_MOVE_REDUCE))
			return true;
#pragma unroll
		for (uint32_t i = 0; i < TWR_COLUMN_WORDS; i++) {
			float2 term = bf16::widen(column.words[i]);

			totals[i] = { totals[i].x + term.x, totals[i].y + term.y };
		}
	}
	if (float ranks = divisor(launch, slice.move); ranks > 1) {
#pragma unroll
		for (float2 &total : totals)
			total = { total.x / ranks, total.y / ranks };
	}
#pragma unroll
	for (uint32_t i = 0; i < TWR_COLUMN_WORDS; i++)
		column.words[i] = bf16::narrow(totals[i]);
	return true;
}

TWR_SHARED bool move_packed(const place &place, const slice &slice)
{
	twr_move move = slice.move;
	column column;

	if (!combine_packed(place, slice, column))
		return false;
	if (move.flags & TWR_MOVE_TO_SEND) {
		twr_cargo cargo = twr_cargo_of(&place.schedule, place.stage, move.give);

		give_slice(
			send_cell(place, cargo.from), &place.tally.filled[cargo.from],
			twr_entry_index(&place.plan, cargo.to + move.give - cargo.from, slice.skip),
			column, slice.length, place.step.number);
	}
	if (move.flags & TWR_MOVE_TO_OUT) {
		store_column(column);
		push(slice.out, slice.length);
	}
	return true;
}

/* Deals the slices out to the warps, whose number is a power of two. False if one was corrupt. */
TWR_SHARED bool do_moves(const place &place)
{
	const twr_schedule &schedule = place.schedule;
	const twr_launch &launch = place.work.launch;
	uint32_t warps = blockDim.x / WARP, next = threadIdx.x / WARP;
	uint32_t ranks = launch.port.wire.layout.ranks;

#pragma unroll 1
	for (uint32_t i = schedule.stages[place.stage].moves;
	     i < schedule.stages[place.stage + 1].moves; i++) {
		twr_move move = schedule.moves[i];
		twr_piece piece = twr_block_piece(&place.plan, ranks, place.chunk, move.block);
		uint32_t shift = twr_move_shift(&place.plan, move, place.work.most_shift);

#pragma unroll 1
		for (; next << shift < piece.length; next += warps) {
			uint64_t offset = piece.offset + (next << shift);
			slice slice = { move, launch.in + offset, launch.out + offset,
					next << shift,
					clip(piece.length, next << shift, 1U << shift) };

			slice.out += twr_block_out(&place.plan, ranks, move.block);
			slice.own =
				move.flags & TWR_MOVE_FROM_OUT ?
					slice.out :
					slice.own + twr_block_in(&place.plan, ranks, move.block);
			if (!place.plan.packed)
				move_plain(place, slice);
			else if (!move_packed(place, slice))
				return false;
		}
		next -= (piece.length + (1U << shift) - 1) >> shift;
	}
	return true;
}

#endif /* TWR_COLLECTIVE_CUDA_MOVES_CUH */
