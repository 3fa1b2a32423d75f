// SPDX-License-Identifier: MIT
/*
 * The all-reduces of decoding: sums of floats in whole, aligned vectors, with or without the norm.
 * Here each instruction adds to the latency, even those that the compiler would hoist out of a
 * loop over chunks, so a lane has just one.
 *
 * A block is a lane. It waits for the same block of each peer and for no block of its own grid, so
 * the blocks need not be resident together. Its tile has a piece for each rank; with the norm, the
 * chunk's residual and the norm's scratch follow.
 */
#include "kernel.cuh"
#include "lane.cuh"
#include "norm.cuh"

/* This block's part of the caller's buffers. */
struct chunk {
	uint32_t offset, length;
};

TWR_SHARED uint32_t chunk_bytes(const twr_launch &launch)
{
	return launch.plan.piece * launch.plan.pieces;
}

TWR_SHARED char *residual_in_tile(const twr_launch &launch)
{
	return tile_start() + launch.plan.piece * launch.port.wire.layout.ranks;
}

/* The tile begins with the chunk's sum if @SUMMED, and else with each rank's term of it. */
template <typename Type, bool SUMMED> struct rows_in_tile {
	const twr_launch &launch;
	uint32_t offset;

	__device__ uint4 sum(uint32_t at) const
	{
		if (SUMMED)
			return in_tile(0, 0, at);
		return sum_vectors<Type>(launch.plan.piece, launch.port.wire.layout.ranks, at);
	}

	__device__ uint4 &residual(uint32_t at) const
	{
		return vector_at(residual_in_tile(launch) + at);
	}

	__device__ uint4 weight(uint32_t at) const
	{
		return *reinterpret_cast<const uint4 *>(launch.norm.weight + at);
	}

	__device__ void keep(uint32_t at, uint4 vector) const
	{
		residual(at) = vector;
		vector_at(launch.norm.residual + (offset + at)) = vector;
	}

	__device__ void emit(uint32_t at, uint4 vector) const
	{
		vector_at(launch.out + (offset + at)) = vector;
	}
};

/* These loads end while the block waits. The first warp makes none, or its fence would wait too. */
TWR_SHARED void fetch_for_norm(const twr_launch &launch, chunk chunk)
{
	if (threadIdx.x < WARP)
		return;
#pragma unroll 1
	for (uint32_t at = (threadIdx.x - WARP) * VECTOR; at < chunk.length;
	     at += (blockDim.x - WARP) * VECTOR) {
		fetch_vector(vector_at(residual_in_tile(launch) + at),
			     launch.norm.residual + (chunk.offset + at));
		if (at < launch.norm.row)
			asm volatile("prefetch.global.L2 [%0];" : : "l"(launch.norm.weight + at));
	}
}

/* Writes the output, from a tile whose last loads are under way. */
template <typename Type, bool NORM, bool SUMMED>
TWR_SHARED void finish_as(const twr_launch &launch, chunk chunk)
{
	rows_in_tile<Type, SUMMED> rows = { launch, chunk.offset };
	uint32_t count = NORM ? chunk.length / launch.norm.row : 0;

	await_tile();
	if (!NORM)
		return for_each_vector(chunk.length,
				       [&](uint32_t at) { rows.emit(at, rows.sum(at)); });
	__syncthreads();
	normalise<Type>(launch.norm, rows, count,
			reinterpret_cast<float *>(residual_in_tile(launch) + chunk_bytes(launch)));
}

template <bool NORM, bool SUMMED> TWR_SHARED void finish(const twr_launch &launch, chunk chunk)
{
	if (SUMMED && !NORM) /* only bytes are left to move */
		return finish_as<fp32, NORM, SUMMED>(launch, chunk);
	with_float_type(launch.call,
			[&]<typename Type>(Type) { finish_as<Type, NORM, SUMMED>(launch, chunk); });
}

/* Only this block's chunk: in place, the others' may be input that they have yet to send. */
template <bool NORM> TWR_SHARED void poison(const twr_launch &launch, chunk chunk)
{
	uint32_t word = TWR_CALL_TYPE(launch.call) == TWR_F32 ? fp32::nan : bf16::nan;
	uint4 nan = { word, word, word, word };

	static_assert(fp16::nan == bf16::nan);
	await_tile();
	for_each_vector(chunk.length, [&](uint32_t at) {
		vector_at(launch.out + chunk.offset + at) = nan;
		if (NORM)
			vector_at(launch.norm.residual + chunk.offset + at) = nan;
	});
}

/*
 * Has the chunk fetched, and calls steps(lane, chunk), which says whether they all succeeded. A
 * failed rank stages nothing there, since a put that it rang earlier may still be reading the slot.
 */
template <bool MESH, bool NORM, bool TWOSHOT, typename Steps>
TWR_SHARED void run_lane(const twr_launch &launch, Steps steps)
{
	uint32_t offset = blockIdx.x * chunk_bytes(launch);
	chunk chunk = { offset, clip(launch.plan.bytes, offset, chunk_bytes(launch)) };
	lane lane;
	bool done;

	await_earlier_kernels();
	fetch_vectors(launch.plan.piece, TWOSHOT ? 0 : launch.port.wire.rank, launch.in + offset,
		      chunk.length);
	lane = enter_lane<MESH>(launch.port, blockIdx.x);
	await_turn(launch);
	done = steps(lane, chunk);
	admit_next_kernel(launch.port);
	return_doorbell(launch.port, blockIdx.x);
	if (__builtin_expect(!done, 0))
		return poison<NORM>(launch, chunk);
	/* Off a mesh, the one step was a flood. */
	await_steps_sent<MESH>(launch, twr_step_next(lane.step, !MESH));
	finish<NORM, TWOSHOT>(launch, chunk);
}

/* With @FLOOD, the engines pass each put on. write(lane, chunk) writes the step's requests. */
template <bool FLOOD, bool NORM, typename Write>
TWR_SHARED void oneshot(const twr_launch &launch, Write write)
{
	const twr_port &port = launch.port;
	const twr_layout *layout = &port.wire.layout;
	uint32_t rank = port.wire.rank, span = launch.plan.piece;

	run_lane<!FLOOD, NORM, false>(launch, [&](lane &lane, chunk chunk) {
		char *to = port.send + twr_send_offset(layout, lane.step, 0);
		const char *from =
			port.receive + (FLOOD ? twr_flood_offset(layout, lane.step, 0) :
						twr_receive_offset(layout, lane.step, 0));

		write(lane, chunk);
		await_tile();
		for_each_vector(lane.failed ? 0 : chunk.length,
				[&](uint32_t at) { vector_at(to + at) = in_tile(span, rank, at); });
		if (NORM)
			fetch_for_norm(launch, chunk);
		if (!exchange<!FLOOD>(launch, lane, FLOOD))
			return false;
#pragma unroll 1
		for (uint32_t i = 0; i < peers_of(port); i++) {
			uint32_t peer = twr_peer_rank(rank, i);

			fetch_vectors(span, peer,
				      from + (FLOOD ? peer * layout->flood_capacity :
						      i * layout->capacity),
				      chunk.length);
		}
		return true;
	});
}

template <bool NORM> TWR_SHARED void oneshot_on_mesh(const twr_launch &launch)
{
	oneshot<false, NORM>(launch, [&](const lane &lane, chunk chunk) {
		write_puts(launch, lane, false, [&](uint32_t) { return chunk.length; });
	});
}

template <bool NORM> TWR_SHARED void flood(const twr_schedule_launch &all)
{
	oneshot<true, NORM>(all.launch, [&](const lane &lane, chunk) {
		twr_plan plan = all.launch.plan;

		plan.rows = nullptr; /* as it is, but now the compiler knows */
		write_orders(all, plan, lane, blockIdx.x, 0);
	});
}

/*
 * Calls visit(at, staged) for this thread's vectors of the peers' pieces: @at in the chunk, and
 * @staged in a slot. Each piece has at most @longest bytes, and the chunk @length.
 */
template <typename Visit>
TWR_SHARED void for_each_peer_vector(const twr_launch &launch, uint32_t length, uint32_t longest,
				     Visit visit)
{
	const twr_wire &wire = launch.port.wire;

	for_each_vector(length, [&](uint32_t at) {
		uint32_t owner = at / launch.plan.piece, within = at - owner * launch.plan.piece;

		if (owner != wire.rank && within < longest)
			visit(at, twr_peer_index(wire.rank, owner) * wire.layout.capacity + within);
	});
}

/* Two-shot's first step. It leaves the ranks' terms of this rank's piece, @own long, in the tile. */
template <bool NORM>
TWR_SHARED bool scatter(const twr_launch &launch, lane &lane, chunk chunk, uint32_t own)
{
	const twr_port &port = launch.port;
	uint32_t span = launch.plan.piece;
	char *to = port.send + twr_send_offset(&port.wire.layout, lane.step, 0);
	const char *from;

	write_puts(launch, lane, true, [&](uint32_t index) {
		return clip(chunk.length, twr_peer_rank(port.wire.rank, index) * span, span);
	});
	await_tile();
	for_each_peer_vector(
		launch, lane.failed ? 0 : chunk.length, span,
		[&](uint32_t at, uint32_t staged) { vector_at(to + staged) = in_tile(0, 0, at); });
	if (NORM)
		fetch_for_norm(launch, chunk);
	if (!exchange<true>(launch, lane))
		return false;
	from = port.receive + twr_receive_offset(&port.wire.layout, lane.step, 0);
	for_each_peer_vector(launch, chunk_bytes(launch), own, [&](uint32_t at, uint32_t staged) {
		fetch_vector(in_tile(0, 0, at), from + staged);
	});
	lane.step.number++;
	write_puts(launch, lane, false, [&](uint32_t) { return own; });
	await_tile();
	__syncthreads();
	return true;
}

/* The second step. It leaves the chunk's sum on its way to the tile. */
TWR_SHARED bool share(const twr_launch &launch, lane &lane, chunk chunk, uint32_t own)
{
	const twr_port &port = launch.port;
	uint32_t span = launch.plan.piece;
	char *to = port.send + twr_send_offset(&port.wire.layout, lane.step, 0);
	const char *from;

	with_float_type(launch.call, [&]<typename Type>(Type) {
		for_each_vector(own, [&](uint32_t at) {
			uint4 total = sum_vectors<Type>(span, port.wire.layout.ranks, at);

			vector_at(to + at) = total;
			in_tile(span, port.wire.rank, at) = total;
		});
	});
	if (!exchange<true>(launch, lane))
		return false;
	from = port.receive + twr_receive_offset(&port.wire.layout, lane.step, 0);
	for_each_peer_vector(launch, chunk.length, span, [&](uint32_t at, uint32_t staged) {
		fetch_vector(in_tile(0, 0, at), from + staged);
	});
	return true;
}

template <bool NORM> TWR_SHARED void twoshot(const twr_launch &launch)
{
	run_lane<true, NORM, true>(launch, [&](lane &lane, chunk chunk) {
		uint32_t span = launch.plan.piece;
		uint32_t own = clip(chunk.length, launch.port.wire.rank * span, span);

		return scatter<NORM>(launch, lane, chunk, own) && share(launch, lane, chunk, own);
	});
}

#define KERNELS(name, function, Argument)                         \
	KERNEL(name, DECODE_REGISTERS, Argument, argument)        \
	{                                                         \
		function<false>(argument);                        \
	}                                                         \
	KERNEL(name##_norm, DECODE_REGISTERS, Argument, argument) \
	{                                                         \
		function<true>(argument);                         \
	}

KERNELS(oneshot, oneshot_on_mesh, twr_launch)
KERNELS(flood, flood, twr_schedule_launch)
KERNELS(twoshot, twoshot, twr_launch)
