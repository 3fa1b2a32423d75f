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

/* A failed rank stages nothing, since a put that it rang earlier may still be reading the slot. */
TWR_SHARED void run_chunk(const twr_schedule_launch &all, const twr_plan &plan, lane &lane,
			  tally &tally, uint64_t chunk)
{
	place place = { all, plan, tally, chunk, 0, lane.step };

#pragma unroll 1
	for (;; place.stage++) {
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
		if (last || !exchange<false>(all.launch, lane, all.schedule.floods))
			return;
		place.step = lane.step = twr_step_next(lane.step, all.schedule.floods);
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

TWR_SHARED twr_plan plan_of(const twr_schedule_launch &all)
{
	twr_plan plan = all.launch.plan;

	plan.tagged = false; /* as it is, but now the compiler knows */
	plan.parts = all.fusion.role == TWR_ROLE_FUSED ? all.fusion.parts : nullptr;
	return plan;
}

/* A work that is @BATCHED is never an uneven all-to-all. */
template <bool BATCHED> TWR_SHARED void run_lane(const twr_schedule_launch &all, twr_plan &plan)
{
	__shared__ uint64_t rows[TWR_MAX_RANKS * TWR_MAX_RANKS];
	__shared__ tally tally;
	uint64_t chunk = blockIdx.x;
	lane lane;

	if (twr_is_skipped(&all.fusion, all.launch.port.wire.layout.ranks))
		return;
	if (all.fusion.role == TWR_ROLE_VOTE) {
		if (threadIdx.x == 0)
			all.fusion.ballots[all.launch.port.wire.rank] = all.fusion.ballot;
		__syncthreads();
	}
	lane = enter_lane<false>(all.launch.port, blockIdx.x);
	open_span(all.launch);
	if (!BATCHED && plan.rows)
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
	if (lane.failed)
		poison_lane(all);
}

KERNEL(schedule, SCHEDULE_REGISTERS, twr_schedule_launch, all)
{
	twr_plan plan = plan_of(all);

	await_earlier_kernels();
	run_lane<false>(all, plan);
}

/* A work's last meeting comes after its lane's counters are stored, so the next may load them. */
KERNEL(batch, BATCH_REGISTERS, twr_batch_launch, batch)
{
	__shared__ twr_plan plans[TWR_BATCH_WORKS]; /* for want of registers */

	if (threadIdx.x < batch.count)
		plans[threadIdx.x] = plan_of(batch.works[threadIdx.x]);
	__syncthreads();
	await_earlier_kernels();
#pragma unroll 1
	for (uint32_t i = 0; i < batch.count; i++)
		if (blockIdx.x < batch.works[i].launch.plan.lanes)
			run_lane<true>(batch.works[i], plans[i]);
}
