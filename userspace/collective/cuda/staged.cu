// SPDX-License-Identifier: MIT
/* The baseline: stage everything, ring once, wait, sum. Each block has a slice of the chunk. */
#include "flow.cuh"
#include "grid.cuh"
#include "kernel.cuh"

TWR_SHARED twr_piece slice_of(const twr_launch &launch, twr_piece whole)
{
	uint32_t skip = blockIdx.x * launch.slice;

	return { whole.offset + skip, clip(whole.length, skip, launch.slice) };
}

TWR_SHARED source input(const twr_launch &launch, twr_piece piece)
{
	return { launch.in + piece.offset, piece.length };
}

/* A failed rank stages nothing, since a put that it rang earlier may still be reading the slot. */
TWR_SHARED void stage(const twr_launch &launch, lane &lane, bool &entered, twr_piece piece)
{
	const twr_port &port = launch.port;
	auto enter = [&] {
		if (!entered)
			lane = enter_lane<true>(port, 0);
		entered = true;
	};

	flow(
		launch.span, 1, [&](uint32_t) { return input(launch, piece); }, enter,
		[&](uint32_t, uint32_t at, uint4 vector) {
			uint32_t offset = twr_send_offset(&port.wire.layout, lane.step, 0) +
					  blockIdx.x * launch.slice + at;

			if (!lane.failed)
				vector_at(port.send + offset) = vector;
		});
}

template <typename Type>
TWR_SHARED void sum(const twr_launch &launch, twr_step step, twr_piece piece)
{
	const twr_wire &wire = launch.port.wire;
	auto term = [&](uint32_t from) -> source {
		if (from == wire.rank)
			return input(launch, piece);
		return { launch.port.receive +
				 (twr_receive_offset(&wire.layout, step,
						     twr_peer_index(wire.rank, from)) +
				  blockIdx.x * launch.slice),
			 piece.length };
	};

	flow_sum<Type>(launch.span, piece.length, wire.layout.ranks, term,
		       [&](uint32_t at, uint4 total) {
			       store(launch.out + piece.offset, piece.length, at, total);
		       });
}

template <typename Type> TWR_SHARED void poison(const twr_launch &launch, twr_piece piece)
{
	for_each_vector(piece.length, [&](uint32_t at) {
		store(launch.out + piece.offset, piece.length, at,
		      uint4{ Type::nan, Type::nan, Type::nan, Type::nan });
	});
}

template <typename Type> TWR_SHARED void staged(const twr_launch &launch)
{
	lane lane = {};
	bool entered = false;
	uint64_t chunk = 0;

	do {
		twr_piece whole = twr_plan_piece(&launch.plan, chunk, 0);
		twr_piece piece = slice_of(launch, whole);

		stage(launch, lane, entered, piece);
		if (blockIdx.x == 0)
			write_puts(launch, lane, false, [&](uint32_t) { return whole.length; });
		if (!exchange_as_grid(launch, lane))
			break;
		sum<Type>(launch, lane.step, piece);
		lane.step.number++;
	} while (++chunk < launch.plan.chunks);
	if (blockIdx.x == 0)
		return_doorbell(launch.port, 0);
	if (blockIdx.x == 0 && !lane.failed)
		await_steps_sent<true>(launch, lane.step);
#pragma unroll 1
	for (chunk = 0; lane.failed && chunk < launch.plan.chunks; chunk++)
		poison<Type>(launch, slice_of(launch, twr_plan_piece(&launch.plan, chunk, 0)));
}

/* For whole, aligned vectors and a single tile a block, which keeps its input there while it waits. */
template <typename Type> TWR_SHARED void brief_staged(const twr_launch &launch)
{
	const twr_port &port = launch.port;
	const twr_layout *layout = &port.wire.layout;
	uint32_t rank = port.wire.rank, span = launch.span, offset = blockIdx.x * span;
	uint32_t bytes = launch.plan.bytes, length = clip(bytes, offset, span);
	char *out = launch.out + offset;
	const char *from;
	lane lane;
	char *to;

	fetch_vectors(span, rank, launch.in + offset, length);
	lane = enter_lane<true>(port, 0);
	to = port.send + (twr_send_offset(layout, lane.step, 0) + offset);
	from = port.receive + (twr_receive_offset(layout, lane.step, 0) + offset);
	await_tile();
	for_each_vector(lane.failed ? 0 : length,
			[&](uint32_t at) { vector_at(to + at) = in_tile(span, rank, at); });
	if (blockIdx.x == 0)
		write_puts(launch, lane, false, [&](uint32_t) { return bytes; });
	if (__builtin_expect(exchange_as_grid(launch, lane), 1)) {
#pragma unroll 1
		for (uint32_t i = 0; i < peers_of(port); i++, from += layout->capacity)
			fetch_vectors(span, twr_peer_rank(rank, i), from, length);
	}
	if (blockIdx.x == 0)
		return_doorbell(port, 0);
	if (__builtin_expect(lane.failed, 0)) {
		poison<Type>(launch, { offset, length });
		return;
	}
	if (blockIdx.x == 0)
		await_steps_sent<true>(launch, twr_step_next(lane.step, false));
	await_tile();
	for_each_vector(length, [&](uint32_t at) {
		vector_at(out + at) = sum_vectors<Type>(span, layout->ranks, at);
	});
}

#define KERNELS(type)                                                     \
	KERNEL(staged_##type, DECODE_REGISTERS, twr_launch, launch)       \
	{                                                                 \
		staged<type>(launch);                                     \
	}                                                                 \
	KERNEL(brief_staged_##type, DECODE_REGISTERS, twr_launch, launch) \
	{                                                                 \
		brief_staged<type>(launch);                               \
	}

KERNELS(bf16)
KERNELS(fp16)
KERNELS(fp32)
