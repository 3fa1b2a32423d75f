/* SPDX-License-Identifier: MIT */
/* From a schedule to addresses, requests and signals. Both executors and the checker use these. */
#ifndef TWR_STEP_H
#define TWR_STEP_H

#include "tagged.h"
#include "wire.h"

/* The ranks whose signals end a step. */
TWR_SHARED uint32_t twr_step_awaited(const struct twr_wire *wire, bool flood)
{
	return flood ? ((1U << wire->layout.ranks) - 1) ^ 1U << wire->rank : wire->neighbours;
}

/*
 * The step by which @from's signal goes, for twr_signal_offset() and twr_signal_value(). A rank
 * that is no neighbour is heard only in floods, so those are what its signal counts.
 */
TWR_SHARED struct twr_step twr_step_heard(const struct twr_wire *wire, struct twr_step step,
					  uint32_t from)
{
	if (!(wire->neighbours >> from & 1))
		step.number = step.floods;
	return step;
}

TWR_SHARED struct twr_step twr_step_next(struct twr_step step, bool flood)
{
	step.number++;
	step.floods += flood;
	return step;
}

/* The number of @step's first request. The doorbell is rung with that of the next step. */
TWR_SHARED uint32_t twr_step_first_request(const struct twr_wire *wire, struct twr_step step)
{
	return step.number * twr_count_bits(wire->neighbours) + step.floods * wire->forwards;
}

/* The staging that one piece takes. Any cell may be the first of a packed put. */
TWR_SHARED uint32_t twr_cell_bytes(const struct twr_plan *plan)
{
	if (plan->tagged)
		return twr_groups(plan->piece) * TWR_GROUP_BYTES;
	return plan->piece + plan->packed * TWR_DIRECTORY_BYTES;
}

/* In the send region: @cell of the slot that @step sends. */
TWR_SHARED uint32_t twr_give_offset(const struct twr_wire *wire, const struct twr_plan *plan,
				    struct twr_step step, uint32_t cell)
{
	return twr_send_offset(&wire->layout, step, 0) + cell * twr_cell_bytes(plan);
}

/* In the receive region: @cell of what @from put in @step. */
TWR_SHARED uint32_t twr_take_offset(const struct twr_wire *wire, const struct twr_plan *plan,
				    struct twr_step step, bool flood, uint32_t from, uint32_t cell)
{
	uint32_t place = twr_count_bits(wire->neighbours & ((1U << from) - 1));

	return (flood ? twr_flood_offset(&wire->layout, step, from) :
			twr_receive_offset(&wire->layout, step, place)) +
	       cell * twr_cell_bytes(plan);
}

/* Where a move finds a peer's term: in this @cell of what the rank @from put. */
struct twr_source {
	uint32_t from, cell;
};

TWR_SHARED struct twr_source twr_term_source(const struct twr_wire *wire, bool flood, uint32_t peer,
					     uint32_t take)
{
	struct twr_source source = { peer, take };

	if (!flood) {
		source.from =
			twr_peer_rank(wire->rank, wire->via[twr_peer_index(wire->rank, peer)]);
		source.cell += wire->hops[peer] - 1;
	}
	return source;
}

TWR_SHARED uint32_t twr_cargo_length(const struct twr_plan *plan, uint32_t ranks, uint64_t chunk,
				     struct twr_cargo cargo)
{
	if (!cargo.cells || plan->tagged)
		return cargo.cells * twr_cell_bytes(plan);
	return (cargo.cells - 1) * plan->piece +
	       twr_block_piece(plan, ranks, chunk, cargo.last).length;
}

/*
 * The request for @order. A wait is for this rank's own @call and no other, so an engine never
 * passes on, under this rank's name, the put of a rank that disagrees.
 */
TWR_SHARED struct twr_request twr_order_request(const struct twr_wire *wire,
						const struct twr_plan *plan,
						const struct twr_schedule *schedule,
						struct twr_step step, uint64_t chunk, uint64_t call,
						struct twr_order order)
{
	struct twr_cargo cargo = schedule->cargoes[order.cargo];
	uint32_t index = twr_peer_index(wire->rank, order.peer);
	struct twr_step signal = twr_step_heard(wire, step, order.origin);
	struct twr_request request = { .op = TWR_OP_PUT };

	request.channel = wire->channels[index];
	request.src_region = wire->receive_region;
	if (order.kind == TWR_ORDER_WAIT) {
		request.op = TWR_OP_AWAIT;
		request.dst_offset = twr_reason(TWR_CAUSE_LOST, wire->rank, order.peer, 0);
	} else {
		uint32_t place =
			schedule->floods ?
				twr_flood_offset(&wire->layout, step, order.origin) :
				twr_receive_offset(&wire->layout, step, wire->places[index]);

		request.src_offset = place;
		request.dst_offset = place + cargo.to * twr_cell_bytes(plan);
		request.length = twr_cargo_length(plan, wire->layout.ranks, chunk, cargo);
		signal.number = step.floods;
	}
	if (order.kind == TWR_ORDER_PUT) {
		request.src_region = wire->send_region;
		request.src_offset = cargo.from == TWR_ZERO_CELL ?
					     TWR_ZERO_OFFSET :
					     twr_give_offset(wire, plan, step, cargo.from);
		signal.number = step.number;
	}
	request.signal_offset = twr_signal_offset(signal, order.origin);
	request.signal_value = twr_signal_value(signal.number, call);
	return request;
}

/* The cargo in which @stage sends its cell @give. */
TWR_SHARED struct twr_cargo twr_cargo_of(const struct twr_schedule *schedule, uint32_t stage,
					 uint32_t give)
{
	const struct twr_order *order = &schedule->orders[schedule->stages[stage].orders];

	while (give - schedule->cargoes[order->cargo].from >= schedule->cargoes[order->cargo].cells)
		order++;
	return schedule->cargoes[order->cargo];
}

/* Makes the @request for @cargo that of a packed put, which lands at the start of its place. */
TWR_SHARED void twr_pack_request(struct twr_request *request, const struct twr_plan *plan,
				 struct twr_cargo cargo, uint32_t filled)
{
	request->dst_offset -= (uint64_t)cargo.to * twr_cell_bytes(plan);
	request->length = cargo.cells && filled ? TWR_DIRECTORY_BYTES + filled : 0;
}

/*
 * Judges the counts of an uneven all-to-all, once they are all in plan->rows, against the room in
 * this rank's buffers. Returns the reason for failing, or zero and the rows of the largest part.
 */
TWR_SHARED uint64_t twr_judge_rows(const struct twr_wire *wire, const struct twr_plan *plan,
				   uint64_t in_rows, uint64_t out_rows, uint64_t *largest)
{
	uint32_t ranks = wire->layout.ranks, rank = wire->rank;
	uint64_t sent = 0, received = 0;

	*largest = 0;
	for (uint32_t from = 0; from < ranks; from++) {
		for (uint32_t to = 0; to < ranks; to++) {
			uint64_t rows = plan->rows[from * ranks + to];

			if (rows > TWR_MAX_COUNT)
				return twr_reason(TWR_CAUSE_IN_ROWS, rank, from, 0);
			*largest = rows > *largest ? rows : *largest;
			sent += from == rank ? rows : 0;
			received += to == rank ? rows : 0;
		}
	}
	if (sent > in_rows)
		return twr_reason(TWR_CAUSE_IN_ROWS, rank, rank, 0);
	return received > out_rows ? twr_reason(TWR_CAUSE_OUT_ROWS, rank, rank, received) : 0;
}

#endif /* TWR_STEP_H */
