// SPDX-License-Identifier: MIT
/*
 * The all-reduce kernels. In one-shot and two-shot a block is a lane: it waits for the same block
 * of each peer and for no block of its own grid, so the blocks need not be resident together.
 */
#include "flow.cuh"
#include "lane.cuh"

/* A failed rank stages nothing, since a put that it rang earlier may still be reading the slot. */
TWR_SHARED void stage(const twr_launch &launch, const lane &lane, uint32_t index, uint32_t at,
		      uint4 vector)
{
	uint32_t offset = twr_send_offset(&launch.wire.layout, lane.step, index) + at;

	if (!lane.failed)
		*reinterpret_cast<uint4 *>(launch.send + offset) = vector;
}

TWR_SHARED source input(const twr_launch &launch, twr_piece piece)
{
	return { launch.in + piece.offset, piece.length };
}

/* Staging is padded, so its last vector can be read whole. */
TWR_SHARED source received(const twr_launch &launch, twr_step step, uint32_t index, uint32_t skip,
			   uint32_t length)
{
	return { launch.receive + (twr_receive_offset(&launch.wire.layout, step, index) + skip),
		 (length + VECTOR - 1) / VECTOR * VECTOR };
}

TWR_SHARED void output(const twr_launch &launch, twr_piece piece, uint32_t at, uint4 vector)
{
	store(launch.out + piece.offset, piece.length, at, vector);
}

/* Stages @piece for all peers, @skip bytes into the slot. */
TWR_SHARED void stage_whole(const twr_launch &launch, lane &lane, twr_piece piece, uint32_t skip)
{
	flow(
		piece.length, 1, [&](uint32_t) { return input(launch, piece); },
		[&] { enter_lane(launch, lane); },
		[&](uint32_t, uint32_t at, uint4 vector) {
			stage(launch, lane, 0, skip + at, vector);
		});
}

/* Sums @piece of the input with what the peers put in @step, @skip bytes into the slot. */
template <typename Type, typename Use>
TWR_SHARED void sum(const twr_launch &launch, twr_step step, twr_piece piece, uint32_t skip,
		    Use use)
{
	uint32_t rank = launch.wire.rank;
	auto term = [&](uint32_t from) {
		return from == rank ? input(launch, piece) :
				      received(launch, step, twr_peer_index(rank, from), skip,
					       piece.length);
	};

	flow_sum<Type>(piece.length, launch.wire.layout.ranks, term, use);
}

template <typename Type> TWR_SHARED void poison(const twr_launch &launch, twr_piece piece)
{
#pragma unroll 1
	for (uint32_t at = threadIdx.x * VECTOR; at < piece.length; at += STRIDE)
		output(launch, piece, at, uint4{ Type::nan, Type::nan, Type::nan, Type::nan });
}

/* Only this block's chunks: in place, the others' may be input that they have yet to send. */
template <typename Type> TWR_SHARED void poison_lane(const twr_launch &launch)
{
#pragma unroll 1
	for (uint64_t chunk = blockIdx.x; chunk < launch.plan.chunks; chunk += gridDim.x)
#pragma unroll 1
		for (uint32_t index = 0; index < launch.plan.pieces; index++)
			poison<Type>(launch, twr_plan_piece(&launch.plan, chunk, index));
}

template <typename Type> TWR_SHARED void oneshot(const twr_launch &launch)
{
	lane lane = { .step = { blockIdx.x } };
	uint64_t chunk = blockIdx.x;

	do {
		twr_piece piece = twr_plan_piece(&launch.plan, chunk, 0);

		stage_whole(launch, lane, piece, 0);
		write_requests(launch, lane, false, [&](uint32_t) { return piece.length; });
		exchange(launch, lane, ring_and_await);
		if (lane.failed)
			break;
		sum<Type>(launch, lane.step, piece, 0,
			  [&](uint32_t at, uint4 total) { output(launch, piece, at, total); });
		lane.step.number++;
	} while ((chunk += gridDim.x) < launch.plan.chunks);
	if (lane.failed)
		poison_lane<Type>(launch);
	leave_lane(launch, lane);
}

TWR_SHARED twr_piece piece_of_peer(const twr_launch &launch, uint64_t chunk, uint32_t index)
{
	return twr_plan_piece(&launch.plan, chunk, twr_peer_rank(launch.wire.rank, index));
}

TWR_SHARED void scatter(const twr_launch &launch, lane &lane, uint64_t chunk)
{
	flow(
		piece_of_peer(launch, chunk, 0).length, peers_of(launch),
		[&](uint32_t index) { return input(launch, piece_of_peer(launch, chunk, index)); },
		[&] { enter_lane(launch, lane); },
		[&](uint32_t index, uint32_t at, uint4 vector) {
			stage(launch, lane, index, at, vector);
		});
	write_requests(launch, lane, true,
		       [&](uint32_t index) { return piece_of_peer(launch, chunk, index).length; });
}

/* Ends the scatter's step, and stages the sum for the next. */
template <typename Type>
TWR_SHARED void sum_and_share(const twr_launch &launch, lane &lane, uint64_t chunk)
{
	twr_piece piece = twr_plan_piece(&launch.plan, chunk, launch.wire.rank);
	twr_step scattered = lane.step;

	lane.step.number++;
	sum<Type>(launch, scattered, piece, 0, [&](uint32_t at, uint4 total) {
		stage(launch, lane, 0, at, total);
		output(launch, piece, at, total);
	});
	write_requests(launch, lane, false, [&](uint32_t) { return piece.length; });
}

TWR_SHARED void gather(const twr_launch &launch, lane &lane, uint64_t chunk)
{
	flow(
		piece_of_peer(launch, chunk, 0).length, peers_of(launch),
		[&](uint32_t index) {
			return received(launch, lane.step, index, 0,
					piece_of_peer(launch, chunk, index).length);
		},
		[] {},
		[&](uint32_t index, uint32_t at, uint4 vector) {
			output(launch, piece_of_peer(launch, chunk, index), at, vector);
		});
	lane.step.number++;
}

template <typename Type> TWR_SHARED void twoshot(const twr_launch &launch)
{
	lane lane = { .step = { blockIdx.x } };
	uint64_t chunk = blockIdx.x;

	do {
		scatter(launch, lane, chunk);
		exchange(launch, lane, ring_and_await);
		if (lane.failed)
			break;
		sum_and_share<Type>(launch, lane, chunk);
		exchange(launch, lane, ring_and_await);
		if (lane.failed)
			break;
		gather(launch, lane, chunk);
	} while ((chunk += gridDim.x) < launch.plan.chunks);
	if (lane.failed)
		poison_lane<Type>(launch);
	leave_lane(launch, lane);
}

/* Releases this block's staging to the last to arrive, whose doorbell passes it on. */
TWR_SHARED bool arrives_last(const twr_launch &launch)
{
	uint32_t earlier = 0;

	if (threadIdx.x == 0)
		asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
			     : "=r"(earlier)
			     : "l"(&launch.state->arrivals), "r"(gridDim.x - 1)
			     : "memory");
	return __shfl_sync(WHOLE_WARP, earlier, 0) == gridDim.x - 1;
}

/* The polling block's time-out comes first; this one is for a block that never starts. */
TWR_SHARED bool await_release(const twr_launch &launch, twr_step step)
{
	uint64_t deadline = twr_device_now_ns() + launch.timeout_ms * 2000000ULL;
	uint32_t rank = launch.wire.rank, released;

	for (uint32_t polls = 1;; polls++) {
		asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
			     : "=r"(released)
			     : "l"(&launch.state->released)
			     : "memory");
		if (released == step.number + 1)
			return false;
		if (polls % TWR_DEVICE_POLLS)
			continue;
		if (twr_device_now_ns() > deadline)
			report(launch, twr_reason(TWR_CAUSE_LOCAL, rank, rank, ETIMEDOUT), 0);
		if (load_state(launch.state->failed))
			return true;
	}
}

/*
 * Staged's blocks share one doorbell and one flag, so they must all be resident. The last to
 * arrive rings and polls for the rest: reads of one host address queue up, a microsecond each.
 */
TWR_SHARED bool meet_as_grid(const twr_launch &launch, twr_step step)
{
	if (gridDim.x > 1 && !arrives_last(launch))
		return threadIdx.x == 0 && await_release(launch, step);
	if (__any_sync(WHOLE_WARP, ring_and_await(launch, step)))
		return true;
	__syncwarp();
	/* Passes the warp's acquire of the signals on to await_release(). */
	if (gridDim.x > 1 && threadIdx.x == 0)
		asm volatile("st.release.gpu.global.u32 [%0], %1;"
			     :
			     : "l"(&launch.state->released), "r"(step.number + 1)
			     : "memory");
	return false;
}

TWR_SHARED twr_piece slice_of(twr_piece whole, uint32_t skip, uint32_t slice)
{
	return { whole.offset + skip, skip < whole.length ? min(slice, whole.length - skip) : 0 };
}

/* The baseline: stage everything, ring once, wait, sum. */
template <typename Type> TWR_SHARED void staged(const twr_launch &launch)
{
	lane lane = {};
	uint32_t skip = blockIdx.x * launch.slice;
	uint64_t chunk = 0;

	do {
		twr_piece whole = twr_plan_piece(&launch.plan, chunk, 0);
		twr_piece piece = slice_of(whole, skip, launch.slice);

		stage_whole(launch, lane, piece, skip);
		if (blockIdx.x == 0)
			write_requests(launch, lane, false, [&](uint32_t) { return whole.length; });
		exchange(launch, lane, meet_as_grid);
		if (lane.failed)
			break;
		sum<Type>(launch, lane.step, piece, skip,
			  [&](uint32_t at, uint4 total) { output(launch, piece, at, total); });
		lane.step.number++;
	} while (++chunk < launch.plan.chunks);
#pragma unroll 1
	for (chunk = 0; lane.failed && chunk < launch.plan.chunks; chunk++)
		poison<Type>(launch,
			     slice_of(twr_plan_piece(&launch.plan, chunk, 0), skip, launch.slice));
	leave_lane(launch, lane);
}

/* More than 40 registers would slow the model's kernels that share a multiprocessor with ours. */
#define KERNEL(algo, type)                                                     \
	extern "C" __global__ void __maxnreg__(40)                             \
		twr_##algo##_##type(const __grid_constant__ twr_launch launch) \
	{                                                                      \
		algo<type>(launch);                                            \
	}
#define KERNELS(algo) KERNEL(algo, bf16) KERNEL(algo, fp16) KERNEL(algo, fp32)

KERNELS(oneshot)
KERNELS(twoshot)
KERNELS(staged)
