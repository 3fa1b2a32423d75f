// SPDX-License-Identifier: MIT
/* Runs any schedule, as collective/protocol/schedule.h describes. A block is a lane. */
#include "kernel.cuh"
#include "lane.cuh"
#include "moves.cuh"

/*
 * The puts of a packed call, whose lengths are known only after the moves. The last warp writes
 * them, and keeps the @tally.
 */
TWR_SHARED void write_packed_orders(const place &place, const lane &lane)
{
	const twr_schedule &schedule = place.all.schedule;
	const twr_port &port = place.all.launch.port;
	uint32_t index = request_index(), order = schedule.stages[place.stage].orders + index;
	uint32_t plain = 0, wire = 0;

	if (index >= WARP || lane.failed)
		return;
	if (order < schedule.stages[place.stage + 1].orders) {
		twr_cargo cargo = schedule.cargoes[schedule.orders[order].cargo];
		twr_request request = twr_order_request(
			&port.wire, &place.plan, &schedule, lane.step, place.chunk,
			place.all.launch.call, schedule.orders[order]);

		plain = request.length;
		twr_pack_request(&request, &place.plan, cargo, place.tally.filled[cargo.from]);
		wire = request.length;
		twr_device_write(port.ring, lane.step.lane,
				 twr_step_first_request(&port.wire, lane.step) + index, request);
	}
	plain = __reduce_add_sync(WHOLE_WARP, plain);
	wire = __reduce_add_sync(WHOLE_WARP, wire);
	__syncwarp();
	place.tally.filled[index] = 0;
	if (!index) {
		place.tally.savings.plain += plain;
		place.tally.savings.wire += wire;
	}
}

/*
 * As exchange(), but it moves the lane on. A void step ends an offer as if the lane alone had failed,
 * and has a single call begin anew.
 */
TWR_SHARED bool take_step(place &place, lane &lane)
{
	const twr_schedule_launch &all = place.all;
	bool voided = false;
	bool done = convene(all.launch.port, all.launch.call, lane, [&] {
		verdict why = ring_and_wait<false>(all.launch, lane.step, all.schedule.floods);

		lane.failed = voided = TWR_REASON_CAUSE(why.reason) == TWR_CAUSE_DISAGREED &&
				       twr_voids_step(&all.fusion, all.launch.call,
						      all.launch.plan.lanes, why.seen);
		return voided ? verdict{} : why;
	});

	place.step = lane.step = twr_step_next(lane.step, all.schedule.floods);
	place.stage = done ? place.stage + 1 : 0;
	if (done || all.fusion.role == TWR_ROLE_OFFER || !__syncthreads_or(voided))
		return done;
	lane.failed = load_state(all.launch.port.state->failed);
	open_span(all.launch); /* to keep count with the ranks that made an offer */
	return true;
}

/* A failed rank stages nothing, since a put that it rang earlier may still be reading the slot. */
TWR_SHARED void run_chunk(const twr_schedule_launch &all, const twr_plan &plan, lane &lane,
			  tally &tally, uint64_t chunk)
{
	place place = { all, plan, tally, chunk, 0, lane.step };

#pragma unroll 1
	for (;;) {
		bool last = place.stage == all.schedule.steps;

		if (!last && !plan.packed) {
			write_orders(all, plan, lane, chunk, place.stage);
		} else if (last && chunk + plan.lanes >= plan.chunks) {
			admit_next_kernel(all.launch.port);
			if (!lane.failed)
				await_steps_sent<false>(all.launch, lane.step);
		}
		if (!__any_sync(WHOLE_WARP, lane.failed))
			lane.failed = !do_moves(place);
		if (plan.packed)
			lane.failed = __syncthreads_or(lane.failed);
		if (plan.packed && !last)
			write_packed_orders(place, lane);
		if (last || !take_step(place, lane))
			return;
	}
}

TWR_SHARED void open_tally(const twr_port &port, tally &tally)
{
	static_assert(TWR_MAX_CELLS == WARP);
	if (request_index() < WARP)
		tally.filled[request_index()] = 0;
	if (!request_index())
		tally.savings = port.state->counters.savings[blockIdx.x];
	__syncthreads();
}

TWR_SHARED void close_tally(const twr_port &port, const tally &tally)
{
	if (!request_index())
		*twr_shown_savings(port.timeline, blockIdx.x) =
			port.state->counters.savings[blockIdx.x] = tally.savings;
}

/* For an uneven all-to-all. Moves read the counts again and again, so they come to @rows. */
TWR_SHARED void settle(const twr_schedule_launch &all, twr_plan &plan, lane &lane, uint64_t *rows)
{
	const twr_port &port = all.launch.port;
	uint32_t ranks = port.wire.layout.ranks;
	uint64_t largest = 0, reason;

#pragma unroll 1
	for (uint32_t i = threadIdx.x; i < ranks * ranks; i += blockDim.x)
		rows[i] = plan.rows[i];
	lane.failed = __syncthreads_or(lane.failed);
	plan.rows = rows;
	reason = twr_judge_rows(&port.wire, &plan, all.in_rows, all.out_rows, &largest);
	if (reason && !lane.failed && threadIdx.x == 0)
		report(port, all.launch.call, { reason });
	lane.failed = __syncthreads_or(lane.failed || reason);
	twr_plan_settle(&plan, lane.failed ? 0 : largest * plan.bytes);
	if (blockIdx.x == 0 && threadIdx.x < ranks && !lane.failed)
		all.received[threadIdx.x] = rows[threadIdx.x * ranks + port.wire.rank];
}

/* Only this block's chunks: in place, the others' may be input that they have yet to send. */
TWR_SHARED void poison_part(const twr_launch &launch, uint64_t start, uint64_t bytes)
{
	uint64_t length = launch.plan.piece * launch.plan.pieces;

#pragma unroll 1
	for (uint64_t at = blockIdx.x * length; at < bytes; at += launch.plan.lanes * length)
		poison(launch.call, launch.out + start + at, min(length, bytes - at));
}

TWR_SHARED void poison_lane(const twr_schedule_launch &all)
{
	const twr_launch &launch = all.launch;
	uint32_t ranks = launch.port.wire.layout.ranks;

	/* An uneven all-to-all is never in place, and its counts may be nonsense. */
	if (launch.plan.rows) {
		if (threadIdx.x < ranks)
			all.received[threadIdx.x] = 0;
		return poison(launch.call, launch.out, all.out_bytes);
	}
#pragma unroll 1
	for (uint32_t rank = 0; rank < ranks; rank++) {
		uint64_t start = rank * launch.plan.bytes;

		if (all.fusion.gathers)
			poison_part(launch, all.fusion.parts[rank].out,
				    all.fusion.parts[rank].bytes);
		else if (start < all.out_bytes)
			poison_part(launch, start, min(launch.plan.bytes, all.out_bytes - start));
	}
}

template <bool BATCHED> TWR_SHARED void run_lane(const twr_schedule_launch &all)
{
	__shared__ uint64_t rows[TWR_MAX_RANKS * TWR_MAX_RANKS];
	__shared__ tally tally;
	twr_plan plan = all.launch.plan;
	uint64_t chunk = blockIdx.x;
	lane lane;

	/* As they are, but now the compiler knows. */
	plan.tagged = false;
	plan.packed &= !BATCHED;
	plan.rows = BATCHED ? nullptr : plan.rows;
	plan.parts = twr_fused_parts(&all.fusion);
	if (twr_is_skipped(&all.fusion))
		return;
	if (all.fusion.role == TWR_ROLE_VOTE) {
		if (threadIdx.x == 0)
			all.fusion.ballots[all.launch.port.wire.rank] = all.fusion.ballot;
		__syncthreads();
	}
	lane = enter_lane<false>(all.launch.port, blockIdx.x);
	open_span(all.launch);
	if (plan.rows)
		settle(all, plan, lane, rows);
	if (chunk < plan.chunks) {
		if (plan.packed)
			open_tally(all.launch.port, tally);
		await_turn(all.launch);
#pragma unroll 1
		do
			run_chunk(all, plan, lane, tally, chunk);
		while (!lane.failed && (chunk += plan.lanes) < plan.chunks);
		if (plan.packed)
			close_tally(all.launch.port, tally);
	}
	leave_lane(all.launch.port);
	/* If an offer has really failed, the single calls do too, and they poison its output. */
	if (all.fusion.role == TWR_ROLE_OFFER && threadIdx.x == 0)
		all.fusion.ballots[blockIdx.x] = lane.failed ? 0 : all.fusion.ballot;
	if (all.fusion.role != TWR_ROLE_OFFER && lane.failed)
		poison_lane(all);
}

KERNEL(schedule, SCHEDULE_REGISTERS, twr_schedule_launch, all)
{
	await_earlier_kernels();
	run_lane<false>(all);
}

KERNEL(batch, SCHEDULE_REGISTERS, twr_batch_launch, batch)
{
	await_earlier_kernels();
#pragma unroll 1
	for (uint32_t i = 0; i < batch.count; i++) {
		if (blockIdx.x < batch.works[i].launch.plan.lanes)
			run_lane<true>(batch.works[i]);
		__syncthreads();
	}
}
