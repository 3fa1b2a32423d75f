// SPDX-License-Identifier: MIT
/*
 * The collectives' kernels. Except in staged, a block is a lane: it waits for the same block of
 * each peer and for no block of its own grid, so the blocks need not be resident together.
 */
#include "flow.cuh"
#include "grid.cuh"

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

TWR_SHARED source received(const twr_launch &launch, twr_step step, uint32_t index, uint32_t skip,
			   uint32_t length)
{
	return { launch.receive + (twr_receive_offset(&launch.wire.layout, step, index) + skip),
		 length };
}

TWR_SHARED void output(const twr_launch &launch, twr_piece piece, uint32_t at, uint4 vector)
{
	store(launch.out + piece.offset, piece.length, at, vector);
}

/* Stages @piece for all peers, @skip bytes into the slot. */
TWR_SHARED void stage_whole(const twr_launch &launch, lane &lane, twr_piece piece, uint32_t skip)
{
	flow(
		launch.span, 1, [&](uint32_t) { return input(launch, piece); },
		[&] { enter_lane(launch, lane); },
		[&](uint32_t, uint32_t at, uint4 vector) {
			stage(launch, lane, 0, skip + at, vector);
		});
}

/* Rank @from's @piece: the input, or what that peer put in @step, @skip bytes into the slot. */
TWR_SHARED source contribution(const twr_launch &launch, twr_step step, twr_piece piece,
			       uint32_t skip, uint32_t from)
{
	uint32_t rank = launch.wire.rank;

	if (from == rank)
		return input(launch, piece);
	return received(launch, step, twr_peer_index(rank, from), skip, piece.length);
}

template <typename Type, typename Use>
TWR_SHARED void sum(const twr_launch &launch, twr_step step, twr_piece piece, uint32_t skip,
		    Use use)
{
	auto term = [&](uint32_t from) { return contribution(launch, step, piece, skip, from); };

	flow_sum<Type>(launch.span, piece.length, launch.wire.layout.ranks, term, use);
}

template <typename Type> TWR_SHARED void poison(const twr_launch &launch, twr_piece piece)
{
	for_each_vector(piece.length, [&](uint32_t at) {
		output(launch, piece, at, uint4{ Type::nan, Type::nan, Type::nan, Type::nan });
	});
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

/* Sends each of the lane's chunks to all, then calls use(step, piece). Returns whether it failed. */
template <typename Use> TWR_SHARED bool share_chunks(const twr_launch &launch, Use use)
{
	lane lane = { .step = { blockIdx.x } };
	uint64_t chunk = blockIdx.x;

	do {
		twr_piece piece = twr_plan_piece(&launch.plan, chunk, 0);

		stage_whole(launch, lane, piece, 0);
		write_requests(launch, lane, false, [&](uint32_t) { return piece.length; });
		exchange(launch, lane, meet_as_block);
		if (lane.failed)
			break;
		use(lane.step, piece);
		lane.step.number++;
	} while ((chunk += gridDim.x) < launch.plan.chunks);
	leave_lane(launch, lane);
	return lane.failed;
}

template <typename Type> TWR_SHARED void oneshot(const twr_launch &launch)
{
	auto sum_piece = [&](twr_step step, twr_piece piece) {
		sum<Type>(launch, step, piece, 0,
			  [&](uint32_t at, uint4 total) { output(launch, piece, at, total); });
	};

	if (share_chunks(launch, sum_piece))
		poison_lane<Type>(launch);
}

TWR_SHARED twr_piece piece_of_peer(const twr_launch &launch, uint64_t chunk, uint32_t index)
{
	return twr_plan_piece(&launch.plan, chunk, twr_peer_rank(launch.wire.rank, index));
}

TWR_SHARED void scatter(const twr_launch &launch, lane &lane, uint64_t chunk)
{
	flow(
		launch.span, peers_of(launch),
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
		launch.span, peers_of(launch),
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
		exchange(launch, lane, meet_as_block);
		if (lane.failed)
			break;
		sum_and_share<Type>(launch, lane, chunk);
		exchange(launch, lane, meet_as_block);
		if (lane.failed)
			break;
		gather(launch, lane, chunk);
	} while ((chunk += gridDim.x) < launch.plan.chunks);
	leave_lane(launch, lane);
	if (lane.failed)
		poison_lane<Type>(launch);
}

/* Where @rank's copy of @piece goes in an all-gather's output. */
TWR_SHARED twr_piece place_of(const twr_launch &launch, twr_piece piece, uint32_t rank)
{
	return { rank * launch.plan.bytes + piece.offset, piece.length };
}

TWR_SHARED void keep(const twr_launch &launch, twr_step step, twr_piece piece)
{
	flow(
		launch.span, launch.wire.layout.ranks,
		[&](uint32_t from) { return contribution(launch, step, piece, 0, from); }, [] {},
		[&](uint32_t from, uint32_t at, uint4 vector) {
			output(launch, place_of(launch, piece, from), at, vector);
		});
}

template <typename Type> TWR_SHARED void all_gather(const twr_launch &launch)
{
	bool failed = share_chunks(
		launch, [&](twr_step step, twr_piece piece) { keep(launch, step, piece); });

#pragma unroll 1
	for (uint64_t chunk = blockIdx.x; failed && chunk < launch.plan.chunks; chunk += gridDim.x)
#pragma unroll 1
		for (uint32_t rank = 0; rank < launch.wire.layout.ranks; rank++)
			poison<Type>(
				launch,
				place_of(launch, twr_plan_piece(&launch.plan, chunk, 0), rank));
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
	leave_lane(launch, lane);
#pragma unroll 1
	for (chunk = 0; lane.failed && chunk < launch.plan.chunks; chunk++)
		poison<Type>(launch,
			     slice_of(twr_plan_piece(&launch.plan, chunk, 0), skip, launch.slice));
}

/*
 * One-shot or staged at the decode sizes, where each instruction adds to the latency: whole,
 * aligned vectors, and a single tile for each block, which keeps its input there while it waits.
 */
template <typename Type, typename Meet>
TWR_SHARED void brief(const twr_launch &launch, uint32_t number, uint32_t skip, Meet meet)
{
	const twr_layout *layout = &launch.wire.layout;
	uint32_t rank = launch.wire.rank, span = launch.span, offset = blockIdx.x * span;
	uint32_t bytes = launch.plan.bytes, length = clip(bytes, offset, span);
	char *out = launch.out + offset;
	lane lane = { .step = { number } };
	const char *from;
	char *to;

	fetch_vectors(span, rank, launch.in + offset, length);
	enter_lane(launch, lane);
	to = launch.send + (twr_send_offset(layout, lane.step, 0) + skip);
	from = launch.receive + (twr_receive_offset(layout, lane.step, 0) + skip);
	await_tile();
	for_each_vector(lane.failed ? 0 : length, [&](uint32_t at) {
		*reinterpret_cast<uint4 *>(to + at) = in_tile(span, rank, at);
	});
	if (blockIdx.x == number)
		write_requests(launch, lane, false,
			       [&](uint32_t) { return min(launch.plan.piece, bytes - offset); });
	exchange(launch, lane, meet);
	if (__builtin_expect(lane.failed, 0)) {
		leave_lane(launch, lane);
		poison<Type>(launch, { offset, length });
		return;
	}
#pragma unroll 1
	for (uint32_t i = 0; i < peers_of(launch); i++, from += layout->capacity)
		fetch_vectors(span, twr_peer_rank(rank, i), from, length);
	leave_lane(launch, lane);
	await_tile();
	for_each_vector(length, [&](uint32_t at) {
		*reinterpret_cast<uint4 *>(out + at) = sum_vectors<Type>(span, layout->ranks, at);
	});
}

template <typename Type> TWR_SHARED void brief_oneshot(const twr_launch &launch)
{
	brief<Type>(launch, blockIdx.x, 0, meet_as_block);
}

template <typename Type> TWR_SHARED void brief_staged(const twr_launch &launch)
{
	brief<Type>(launch, 0, blockIdx.x * launch.span, meet_as_grid);
}

/*
 * On GB10, more than 40 registers would slow the model's kernels that share a multiprocessor with
 * ours. Hopper's code needs more, and no kernel may spill: the driver can wait for running kernels
 * before it provides local memory.
 */
#if __CUDA_ARCH__ >= 1200
#define REGISTERS 40
#else
#define REGISTERS 64
#endif

#define KERNEL(algo, type)                                                     \
	extern "C" __global__ void __maxnreg__(REGISTERS)                      \
		twr_##algo##_##type(const __grid_constant__ twr_launch launch) \
	{                                                                      \
		algo<type>(launch);                                            \
	}
#define KERNELS(algo) KERNEL(algo, bf16) KERNEL(algo, fp16) KERNEL(algo, fp32)

KERNELS(oneshot)
KERNELS(twoshot)
KERNELS(staged)
KERNELS(brief_oneshot)
KERNELS(brief_staged)
KERNELS(all_gather)
