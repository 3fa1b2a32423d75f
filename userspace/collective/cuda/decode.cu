// SPDX-License-Identifier: MIT
/*
 * The all-reduces of decoding: sums of floats in whole, aligned vectors, with or without the norm.
 * Here each instruction adds to the latency, even those that the compiler would hoist out of a
 * loop over chunks, so a lane has just one.
 *
 * A block is a lane. It waits for the same block of each peer and for no block of its own grid, so
 * the blocks need not be resident together.
 */
#include "chunk.cuh"
#include "lane.cuh"

/*
 * Has the chunk fetched, and calls steps(lane, chunk), which says whether they all succeeded. A
 * failed rank stages nothing there, since a put that it rang earlier may still be reading the slot.
 */
template <bool MESH, bool NORM, bool TWOSHOT, typename Steps>
TWR_SHARED void run_lane(const twr_launch &launch, Steps steps)
{
	chunk chunk = own_chunk(launch);
	lane lane;
	bool done;

	if (blockIdx.x >= launch.plan.lanes)
		return fetch_weights(launch);
	await_earlier_kernels();
	fetch_vectors(launch.plan.piece, TWOSHOT ? 0 : launch.port.wire.rank,
		      launch.in + chunk.offset, chunk.length);
	lane = enter_lane<MESH>(launch.port, blockIdx.x);
	open_span(launch);
	await_turn(launch);
	done = steps(lane, chunk);
	admit_next_kernel(launch.port);
	leave_lane(launch.port);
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
	oneshot<true, NORM>(all.work.launch, [&](const lane &lane, chunk) {
		twr_plan plan = all.work.launch.plan;

		/* As they are, but now the compiler knows. */
		plan.rows = nullptr;
		plan.tagged = false;
		write_orders(all.work.launch, all.schedule, plan, lane, blockIdx.x, 0);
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

KERNELS(oneshot, oneshot_on_mesh, twr_launch)
KERNELS(flood, flood, twr_schedule_launch)
KERNELS(twoshot, twoshot, twr_launch)
