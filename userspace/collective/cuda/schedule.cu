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
	const twr_schedule &schedule = place.schedule;
	const twr_port &port = place.work.launch.port;
	uint32_t index = request_index(), order = schedule.stages[place.stage].orders + index;
	uint32_t plain = 0, wire = 0;

	if (index >= WARP || lane.failed)
		return;
	if (order < schedule.stages[place.stage + 1].orders) {
		twr_cargo cargo = schedule.cargoes[schedule.orders[order].cargo];
		twr_request request = twr_order_request(
			&port.wire, &place.plan, &schedule, lane.step, place.chunk,
			place.work.launch.call, schedule.orders[order]);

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

TWR_SHARED bool has_moves(const place &place, uint32_t stage)
{
	return place.schedule.stages[stage].moves != place.schedule.stages[stage + 1].moves;
}

/* A step for which nothing was staged needs no fence. */
TWR_SHARED bool is_unfenced(const place &place)
{
	return !place.plan.packed && place.work.launch.port.unfenced &&
	       !has_moves(place, place.stage);
}

TWR_SHARED bool ends_lane(const place &place, uint32_t stage)
{
	return stage == place.schedule.steps && place.chunk + place.plan.lanes >= place.plan.chunks;
}

/*
 * As exchange(), but it moves the lane on. A void step ends an offer as if the lane alone had failed,
 * and has a single call begin anew.
 *
 * A lane that ends with no move has no read to hide await_sent() behind. So the wait for the signals
 * reads the sent counter too, and tells the block in @sent whether the puts had left.
 */
TWR_SHARED bool take_step(place &place, lane &lane, bool &sent)
{
	const twr_work_launch &work = place.work;
	const twr_port &port = work.launch.port;
	bool flood = place.schedule.floods, voided = false;
	bool done = convene(port, work.launch.call, lane, [&] {
		uint32_t rung = rung_before<false>(port, twr_step_next(lane.step, flood));
		bool unfenced = is_unfenced(place);
		bool watches_sent = threadIdx.x == WARP - 1 && ends_lane(place, place.stage + 1) &&
				    !has_moves(place, place.stage + 1);

		if (unfenced && threadIdx.x == 0)
			ring_unfenced(port, lane.step.lane, rung);
		verdict why =
			ring_and_wait<false>(work.launch, lane.step, flood, unfenced, watches_sent);

		if (threadIdx.x == WARP - 1)
			sent = watches_sent && why.counted == rung;
		lane.failed = voided = TWR_REASON_CAUSE(why.reason) == TWR_CAUSE_DISAGREED &&
				       twr_voids_step(&work.fusion, work.launch.call,
						      work.launch.plan.lanes, why.seen);
		return voided ? verdict{} : why;
	});

	lane.step = twr_step_next(lane.step, flood);
	place.stage = done ? place.stage + 1 : 0;
	if (done || work.fusion.role == TWR_ROLE_OFFER || !__syncthreads_or(voided))
		return done;
	lane.failed = load_state(port.state->failed);
	open_span(work.launch); /* to keep count with the ranks that made an offer */
	return true;
}

/* A failed rank stages nothing, since a put that it rang earlier may still be reading the slot. */
TWR_SHARED void run_chunk(place place, lane &lane)
{
	const twr_launch &launch = place.work.launch;
	const twr_plan &plan = place.plan;
	__shared__ bool sent;

#pragma unroll 1
	for (;;) {
		bool last = place.stage == place.schedule.steps;

		if (!last && !plan.packed) {
			write_orders(launch, place.schedule, plan, lane, place.chunk, place.stage,
				     is_unfenced(place));
		} else if (ends_lane(place, place.stage)) {
			admit_next_kernel(launch.port);
			if (!lane.failed && !sent)
				await_steps_sent<false>(launch, lane.step);
		}
		if (!__any_sync(WHOLE_WARP, lane.failed))
			lane.failed = !do_moves(place);
		if (plan.packed)
			lane.failed = __syncthreads_or(lane.failed);
		if (plan.packed && !last)
			write_packed_orders(place, lane);
		if (last || !take_step(place, lane, sent))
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
TWR_SHARED void settle(const twr_work_launch &work, twr_plan &plan, lane &lane, uint64_t *rows)
{
	const twr_port &port = work.launch.port;
	uint32_t ranks = port.wire.layout.ranks;
	uint64_t largest = 0, reason;

#pragma unroll 1
	for (uint32_t i = threadIdx.x; i < ranks * ranks; i += blockDim.x)
		rows[i] = plan.rows[i];
	lane.failed = __syncthreads_or(lane.failed);
	plan.rows = rows;
	reason = twr_judge_rows(&port.wire, &plan, work.in_rows, work.out_rows, &largest);
	if (reason && !lane.failed && threadIdx.x == 0)
		report(port, work.launch.call, { reason });
	lane.failed = __syncthreads_or(lane.failed || reason);
	twr_plan_settle(&plan, lane.failed ? 0 : largest * plan.bytes);
	if (blockIdx.x == 0 && threadIdx.x < ranks && !lane.failed)
		work.received[threadIdx.x] = rows[threadIdx.x * ranks + port.wire.rank];
}

/* Only this block's chunks: in place, the others' may be input that they have yet to send. */
TWR_SHARED void poison_part(const twr_launch &launch, uint64_t start, uint64_t bytes)
{
	uint64_t length = launch.plan.piece * launch.plan.pieces;

#pragma unroll 1
	for (uint64_t at = blockIdx.x * length; at < bytes; at += launch.plan.lanes * length)
		poison(launch.call, launch.out + start + at, min(length, bytes - at));
}

TWR_SHARED void poison_lane(const twr_work_launch &work)
{
	const twr_launch &launch = work.launch;
	uint32_t ranks = launch.port.wire.layout.ranks;

	/* An uneven all-to-all is never in place, and its counts may be nonsense. */
	if (launch.plan.rows) {
		if (threadIdx.x < ranks)
			work.received[threadIdx.x] = 0;
		return poison(launch.call, launch.out, work.out_bytes);
	}
#pragma unroll 1
	for (uint32_t rank = 0; rank < ranks; rank++) {
		uint64_t start = rank * launch.plan.bytes;

		if (work.fusion.gathers)
			poison_part(launch, work.fusion.parts[rank].out,
				    work.fusion.parts[rank].bytes);
		else if (start < work.out_bytes)
			poison_part(launch, start, min(launch.plan.bytes, work.out_bytes - start));
	}
}

/* Returns whether the lane knows that the single calls after @work would all do nothing. */
template <bool BATCHED>
TWR_SHARED bool run_lane(const twr_work_launch &work, const twr_schedule &schedule)
{
	__shared__ uint64_t rows[TWR_MAX_RANKS * TWR_MAX_RANKS];
	__shared__ tally tally;
	twr_plan plan = work.launch.plan;
	uint64_t chunk = blockIdx.x - (BATCHED ? work.fusion.lane : 0);
	lane lane;

	/* As they are, but now the compiler knows. */
	plan.tagged = false;
	plan.packed &= !BATCHED;
	plan.rows = BATCHED ? nullptr : plan.rows;
	plan.parts = twr_fused_parts(&work.fusion);
	if (twr_is_skipped(&work.fusion))
		return work.fusion.role == TWR_ROLE_SINGLE;
	if (work.fusion.role == TWR_ROLE_VOTE) {
		if (threadIdx.x == 0)
			work.fusion.ballots[work.launch.port.wire.rank] = work.fusion.ballot;
		__syncthreads();
	}
	lane = enter_lane<false>(work.launch.port, blockIdx.x);
	open_span(work.launch);
	if (plan.rows)
		settle(work, plan, lane, rows);
	if (chunk < plan.chunks) {
		if (plan.packed)
			open_tally(work.launch.port, tally);
		await_turn(work.launch);
#pragma unroll 1
		do
			run_chunk({ work, schedule, plan, tally, chunk, 0, lane.step }, lane);
		while (!lane.failed && (chunk += plan.lanes) < plan.chunks);
		if (plan.packed)
			close_tally(work.launch.port, tally);
	}
	leave_lane(work.launch.port);
	/* If an offer has really failed, the single calls do too, and they poison its output. */
	if (work.fusion.role == TWR_ROLE_OFFER && threadIdx.x == 0)
		work.fusion.ballots[blockIdx.x] = lane.failed ? 0 : work.fusion.ballot;
	if (work.fusion.role != TWR_ROLE_OFFER && lane.failed)
		poison_lane(work);
	return plan.parts && !lane.failed;
}

KERNEL(schedule, SCHEDULE_REGISTERS, twr_schedule_launch, all)
{
	await_earlier_kernels();
	run_lane<false>(all.work, all.schedule);
}

/*
 * Brings a work and its schedule to shared memory, behind the warps' tiles, in one trip. Read where
 * they are, they would miss the caches line after line.
 */
TWR_SHARED const twr_schedule_launch &fetch_work(const twr_work_launch &work,
						 const struct twr_schedule *schedule)
{
	auto &near = *reinterpret_cast<twr_schedule_launch *>(tile_start() +
							      blockDim.x / WARP * TWR_WARP_TILE);

	for_each_vector(sizeof(near.schedule), [&](uint32_t at) {
		fetch_vector(vector_at(reinterpret_cast<char *>(&near.schedule) + at),
			     reinterpret_cast<const char *>(schedule) + at);
	});
	/* A generic load, since loads of constants serve a warp's addresses one by one. */
#pragma unroll 1
	for (uint32_t i = threadIdx.x; i < sizeof(near.work) / sizeof(uint64_t); i += blockDim.x)
		asm volatile("ld.u64 %0, [%1];"
			     : "=l"(reinterpret_cast<uint64_t *>(&near.work)[i])
			     : "l"(reinterpret_cast<const uint64_t *>(&work) + i));
	await_tile();
	__syncthreads();
	return near;
}

TWR_SHARED void run_batch(const twr_work_launch *works, const twr_batch_index &index)
{
#pragma unroll 1
	for (uint32_t left = index.works_of[blockIdx.x]; left; left &= left - 1) {
		uint32_t i = __ffs(left) - 1;
		const twr_schedule_launch &near = fetch_work(works[i], index.schedules[i]);

		await_earlier_kernels(); /* none of them writes what has been fetched */
		if (__syncthreads_and(run_lane<true>(near.work, near.schedule)))
			return;
	}
}

KERNEL(batch, SCHEDULE_REGISTERS, twr_batch_launch, batch)
{
	static_assert(sizeof(batch) <= 4096 &&
		      TWR_BATCH_WORKS <= 8 * sizeof(*batch.index.works_of));
	run_batch(batch.works, batch.index);
}

KERNEL(short_batch, SCHEDULE_REGISTERS, twr_short_batch_launch, batch)
{
	static_assert(sizeof(batch) <= 2048);
	run_batch(batch.works, batch.index);
}
