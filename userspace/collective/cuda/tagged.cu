// SPDX-License-Identifier: MIT
/*
 * decode.cu's all-reduces for tagged plans. In a primed slot a step has two trips to host memory:
 * the block stages and rings with no fence, and then looks for the data and the signals at once.
 *
 * The first warp writes the requests, rings, and looks at the signals. The others are movers, in
 * rows that have a warp for each group of a piece. Row r serves the peers with the indexes r,
 * r + rows and so on. No warp waits for another between its input and its store, or between its
 * look and the sum, and the addresses are worked out while loads are under way.
 *
 * No other kernel speaks tags, so without the norm these take unaligned buffers too.
 */
#include "chunk.cuh"
#include "lane.cuh"

/* The groups that a mover has on their way from host memory. Each takes four registers. */
constexpr uint32_t LOADS = 2;
/* After so many looks a peer is late, and only its signal is polled: reads slow GB10's NIC. */
constexpr uint32_t LOOKS = 12;
/* These are in clock cycles. A signal lands after its data, and is quicker to read. */
constexpr int32_t LONGEST_DELAY = 12000, DELAY_STEP = 16, SIGNAL_LAG = 700;

/* A thread's place among the movers. A warp beyond them has a row beyond the peers. */
struct mover {
	uint32_t row;
	uint32_t in_cell;
	uint32_t in_piece; /* past any piece, for the thread that has a group's displaced bits */
};

TWR_SHARED mover own_place(const twr_launch &launch)
{
	uint32_t warp = threadIdx.x / WARP - 1, thread = threadIdx.x % WARP;
	uint32_t row = warp * launch.reciprocal >> 16, group = warp - row * launch.groups;

	return { row < launch.rows ? row : TWR_MAX_RANKS, group * TWR_GROUP_BYTES + thread * VECTOR,
		 thread == WARP - 1 ? TWR_TILE_BYTES :
				      group * TWR_GROUP_PAYLOAD + thread * VECTOR };
}

/* This thread's vector of piece @index of the input. */
template <bool ALIGNED>
TWR_SHARED uint4 load_input(const twr_launch &launch, mover mover, uint32_t index)
{
	uint32_t at = own_chunk(launch).offset + index * launch.plan.piece + mover.in_piece;

	if (mover.in_piece >= launch.plan.piece || at >= static_cast<uint32_t>(launch.plan.bytes))
		return {};
	if (ALIGNED || __builtin_expect(is_aligned(launch.in), 1))
		return *reinterpret_cast<const uint4 *>(launch.in + at);
	return load_words(launch.in + at, VECTOR, 0);
}

/* Tags the warp's vectors, and stores them as a group of the send piece @index. */
TWR_SHARED void stage(const twr_port &port, const lane &lane, mover mover, uint32_t index,
		      uint4 vector)
{
	uint32_t first = __ballot_sync(WHOLE_WARP, vector.x & 1),
		 second = __ballot_sync(WHOLE_WARP, vector.z & 1);
	uint32_t tag = twr_tag(lane.step.number);

	if (mover.in_piece == TWR_TILE_BYTES)
		vector = { 0, first, 0, second };
	/* After a failure, a put that was rung earlier may still be reading the slot. */
	if (!lane.failed)
		store_words(port.send + (twr_send_offset(&port.wire.layout, lane.step, index) +
					 mover.in_cell),
			    { (vector.x & ~1U) | tag, vector.y, (vector.z & ~1U) | tag, vector.w });
}

/* This load takes each 8-byte word whole. */
TWR_SHARED uint4 load_group(const char *address)
{
	uint4 vector;

	asm volatile("{ .reg .b64 a, b; ld.relaxed.sys.global.v2.b64 {a, b}, [%4];"
		     "mov.b64 {%0, %1}, a; mov.b64 {%2, %3}, b; }"
		     : "=r"(vector.x), "=r"(vector.y), "=r"(vector.z), "=r"(vector.w)
		     : "l"(address)
		     : "memory");
	return vector;
}

TWR_SHARED uint4 untag(uint4 vector)
{
	uint32_t thread = threadIdx.x % WARP;

	vector.x = (vector.x & ~1U) | (__shfl_sync(WHOLE_WARP, vector.y, WARP - 1) >> thread & 1);
	vector.z = (vector.z & ~1U) | (__shfl_sync(WHOLE_WARP, vector.w, WARP - 1) >> thread & 1);
	return vector;
}

TWR_SHARED void wait_until(uint32_t cycle)
{
	while (static_cast<int32_t>(cycle - static_cast<uint32_t>(clock())) > 0)
		;
}

/*
 * From @start on, brings this mover's groups to their ranks' places in the tile. Returns how many
 * looks were in vain, and gives up at LOOKS. Once the peers have @SIGNALLED, tags do not matter.
 */
template <bool MESH, bool SIGNALLED>
TWR_SHARED uint32_t receive(const twr_launch &launch, twr_step step, mover mover, uint32_t start)
{
	const twr_wire &wire = launch.port.wire;
	uint32_t tag = twr_tag(step.number), misses = 0;

#pragma unroll 1
	for (uint32_t first = mover.row; first < peers_of(launch.port);
	     first += LOADS * launch.rows) {
		const char *from[LOADS];
		char *to[LOADS];
		uint4 vectors[LOADS];
		bool wanted[LOADS];

#pragma unroll
		for (uint32_t i = 0; i < LOADS; i++) {
			uint32_t index = first + i * launch.rows,
				 rank = twr_peer_rank(wire.rank, index);

			wanted[i] = !i || index < peers_of(launch.port);
			from[i] = launch.port.receive +
				  (mover.in_cell +
				   (MESH ? twr_receive_offset(&wire.layout, step, index) :
					   twr_flood_offset(&wire.layout, step, rank)));
			to[i] = tile_start() + rank * launch.plan.piece + mover.in_piece;
			vectors[i] = { tag, 0, tag, 0 };
			asm volatile("" : "+l"(from[i])); /* here, and not after the wait */
		}
		if (!SIGNALLED)
			wait_until(start);
#pragma unroll 1
		for (;;) {
			uint32_t stale = 0;

#pragma unroll
			for (uint32_t i = 0; i < LOADS; i++)
				if (wanted[i])
					vectors[i] = load_group(from[i]);
#pragma unroll
			for (uint32_t i = 0; i < LOADS; i++)
				stale |= (vectors[i].x ^ tag) | (vectors[i].z ^ tag);
			if (SIGNALLED || !__any_sync(WHOLE_WARP, stale & 1))
				break;
			if (++misses == LOOKS)
				return misses;
		}
#pragma unroll
		for (uint32_t i = 0; i < LOADS; i++) {
			uint4 vector = untag(vectors[i]);

			if (wanted[i] && mover.in_piece < launch.plan.piece)
				vector_at(to[i]) = vector;
		}
	}
	return misses;
}

/* Likewise for the first warp. With @SENT, its last thread waits for this rank's own puts to leave. */
template <bool MESH, bool SENT>
TWR_SHARED uint32_t look_for_signals(const twr_launch &launch, twr_step step, uint32_t start)
{
	const twr_port &port = launch.port;
	watch watch = watch_step<MESH>(launch, step, !MESH, threadIdx.x);
	auto signal = reinterpret_cast<const twr_signal *>(port.receive + watch.offset);
	uint32_t rung = rung_before<MESH>(port, twr_step_next(step, !MESH)), misses = 0;
	bool unsent = SENT && !launch.followed && threadIdx.x == WARP - 1;

	wait_until(start + SIGNAL_LAG);
#pragma unroll 1
	for (; misses < LOOKS; misses++) {
		uint32_t sent = unsent ? *sent_counter(port, step.lane) : rung;

		if (watch.awaited)
			watch.awaited = !twr_device_test(signal, watch.value);
		unsent = static_cast<int32_t>(rung - sent) > 0;
		if (!__any_sync(WHOLE_WARP, watch.awaited || unsent))
			break;
	}
	return misses;
}

/* A lane's slots, as they were when the kernel began. */
struct slots {
	uint32_t words[TWR_SLOTS];

	__device__ twr_slot_state of(twr_step step) const
	{
		uint32_t word = step.number % TWR_SLOTS ? words[1] : words[0];

		return { static_cast<uint16_t>(word), static_cast<uint16_t>(word >> 16) };
	}
};

TWR_SHARED slots load_slots(const twr_port &port)
{
	auto words = reinterpret_cast<const uint32_t *>(&port.state->slots[blockIdx.x * TWR_SLOTS]);

	return { load_state(words[0]), load_state(words[1]) };
}

/* Floods have slots of their own, which keep in step only while no other step comes between. */
template <bool MESH, bool SCATTER>
TWR_SHARED uint16_t primer(const twr_launch &launch, twr_step step)
{
	return launch.groups << 1 | SCATTER | (MESH ? 0 : step.number - step.floods) << 8;
}

/* Request @index of the step. */
template <bool MESH, bool SCATTER, typename Argument>
TWR_SHARED twr_request request_of(const Argument &argument, const twr_launch &launch, twr_step step,
				  uint32_t index)
{
	if constexpr (MESH) {
		return twr_step_request(&launch.port.wire, step, launch.call, index,
					SCATTER ? index : 0, launch.groups * TWR_GROUP_BYTES);
	} else {
		twr_plan plan = launch.plan;

		plan.tagged = true; /* as it is, but now the compiler knows */
		return twr_order_request(&launch.port.wire, &plan, &argument.schedule, step,
					 blockIdx.x, launch.call, argument.schedule.orders[index]);
	}
}

/*
 * The first warp writes the step's requests. In a primed slot they are unfenced, and the first
 * thread rings and returns true.
 */
template <bool MESH, bool SCATTER, typename Argument>
TWR_SHARED bool submit(const Argument &argument, const twr_launch &launch, const lane &lane,
		       bool primed)
{
	uint32_t first = rung_before<MESH>(launch.port, lane.step);
	uint32_t rung = rung_before<MESH>(launch.port, twr_step_next(lane.step, !MESH));
	bool rings = primed && !lane.failed && !lane.overlaps && threadIdx.x == 0;

	write_requests(launch.port, lane, first, rung - first, primed, [&](uint32_t index) {
		twr_request request = request_of<MESH, SCATTER>(argument, launch, lane.step, index);

		/* Where all puts have one source, the first holds back the others. */
		if (primed && (SCATTER || index == 0))
			request.flags = twr_tag(lane.step.number) ? TWR_PUT_ODD : TWR_PUT_EVEN;
		return request;
	});
	if (rings)
		ring_unfenced(launch.port, lane.step.lane, rung);
	return rings;
}

/*
 * A look that comes just too early costs a whole trip, so each slot learns when two in three
 * succeed. More misses mean a late peer, and count for little: or ranks that take turns at being
 * late would learn the longest delay, and each would add it to its own lateness.
 */
TWR_SHARED void adjust_delay(const twr_port &port, twr_step step, int32_t delay, uint32_t misses)
{
	delay += !misses ? -DELAY_STEP : misses == 1 ? 2 * DELAY_STEP : DELAY_STEP / 4;
	port.state->slots[twr_step_slot(step)].delay = min(max(delay, 0), LONGEST_DELAY);
}

/*
 * The movers call give(), and the step leaves each peer's piece at its rank's place in the tile.
 * All call meanwhile() before they wait. A step that does not @SCATTER is the call's last.
 */
template <bool MESH, bool SCATTER, typename Argument, typename Give, typename Meanwhile>
TWR_SHARED bool take_step(const Argument &argument, const twr_launch &launch, lane &lane,
			  twr_slot_state slot, Give give, Meanwhile meanwhile)
{
	const twr_port &port = launch.port;
	const twr_step step = lane.step;
	bool primed = slot.primed == primer<MESH, SCATTER>(launch, step), rung = false,
	     come = false;
	uint32_t start;

	if (threadIdx.x < WARP)
		rung = submit<MESH, SCATTER>(argument, launch, lane, primed);
	else
		give();
	start = clock() + slot.delay;
	meanwhile();
	/* After this, every thread has read the lane's state, and is done with the tile's old contents. */
	if (__syncthreads_and(primed && !lane.failed && !lane.overlaps)) {
		uint32_t misses =
			threadIdx.x < WARP ?
				look_for_signals<MESH, !SCATTER>(launch, step, start) :
				receive<MESH, false>(launch, step, own_place(launch), start);

		await_tile();
		come = __syncthreads_and(misses < LOOKS);
		if (threadIdx.x == launch.groups * WARP)
			adjust_delay(port, step, slot.delay, misses);
		if (threadIdx.x == 0 && come)
			count_step(port, step, !MESH);
	}
	if (__builtin_expect(!come, 0)) {
		if (!convene(port, launch.call, lane,
			     [&] { return ring_and_wait<MESH>(launch, step, !MESH, rung); }))
			return false;
		if (threadIdx.x >= WARP)
			receive<MESH, true>(launch, step, own_place(launch), 0);
		if (!SCATTER)
			await_steps_sent<MESH>(launch, twr_step_next(step, !MESH));
		await_tile();
		__syncthreads();
	}
	if (threadIdx.x == 0 && port.unfenced)
		port.state->slots[twr_step_slot(step)].primed = primer<MESH, SCATTER>(launch, step);
	lane.step = twr_step_next(step, !MESH);
	return true;
}

/* Has this rank's own piece of the input fetched to its place in the tile, and what the norm needs. */
template <bool NORM, bool TWOSHOT> TWR_SHARED void fetch_own(const twr_launch &launch)
{
	uint32_t span = launch.plan.piece, rank = launch.port.wire.rank;
	chunk chunk = own_chunk(launch);

	fetch(span, rank, { launch.in + chunk.offset, chunk.length }, TWOSHOT ? rank * span : 0);
	if (NORM)
		fetch_for_norm(launch, chunk);
}

template <bool NORM, bool TWOSHOT> TWR_SHARED void leave(const twr_launch &launch, bool done)
{
	admit_next_kernel(launch.port);
	leave_lane(launch.port);
	if (__builtin_expect(!done, 0))
		return poison<NORM, NORM>(launch, own_chunk(launch));
	finish<NORM, TWOSHOT, NORM>(launch, own_chunk(launch));
}

template <bool MESH, bool NORM, typename Argument>
TWR_SHARED void oneshot(const Argument &argument, const twr_launch &launch)
{
	mover mover = own_place(launch);
	bool gives = threadIdx.x >= WARP && mover.row == 0;
	uint4 vector = {};

	if (blockIdx.x >= launch.plan.lanes)
		return fetch_weights(launch);
	await_earlier_kernels();
	slots slots = load_slots(launch.port);
	lane lane = enter_lane<MESH>(launch.port, blockIdx.x);

	if (gives)
		vector = load_input<NORM>(launch, mover, 0);
	open_span(launch);
	leave<NORM, false>(launch, take_step<MESH, false>(
					   argument, launch, lane, slots.of(lane.step),
					   [&] {
						   if (gives)
							   stage(launch.port, lane, mover, 0,
								 vector);
					   },
					   [&] { fetch_own<NORM, false>(launch); }));
}

template <bool NORM> TWR_SHARED void oneshot_on_mesh(const twr_launch &launch)
{
	oneshot<true, NORM>(launch, launch);
}

template <bool NORM> TWR_SHARED void flood(const twr_schedule_launch &all)
{
	oneshot<false, NORM>(all, all.work.launch);
}

/* Two-shot's second step begins with the sum of this rank's piece. */
TWR_SHARED void share_sum(const twr_launch &launch, const lane &lane)
{
	const twr_wire &wire = launch.port.wire;
	uint32_t span = launch.plan.piece;
	mover mover = own_place(launch);
	uint4 sum = {};

	if (mover.row)
		return;
	if (mover.in_piece < clip(own_chunk(launch).length, wire.rank * span, span)) {
		with_float_type(launch.call, [&]<typename Type>(Type) {
			sum = sum_vectors<Type>(span, wire.layout.ranks, mover.in_piece);
		});
		in_tile(span, wire.rank, mover.in_piece) = sum;
	}
	stage(launch.port, lane, mover, 0, sum);
}

template <bool NORM> TWR_SHARED void twoshot(const twr_launch &launch)
{
	const twr_port &port = launch.port;
	mover mover = own_place(launch);
	auto load = [&](uint32_t index) {
		return threadIdx.x >= WARP && index < peers_of(port) ?
			       load_input<NORM>(launch, mover,
						twr_peer_rank(port.wire.rank, index)) :
			       uint4{};
	};

	if (blockIdx.x >= launch.plan.lanes)
		return fetch_weights(launch);
	await_earlier_kernels();
	slots slots = load_slots(port);
	lane lane = enter_lane<true>(port, blockIdx.x);
	uint4 vector = load(mover.row);
	open_span(launch);
	auto scatter = [&] {
#pragma unroll 1
		for (uint32_t index = mover.row; index < peers_of(port);
		     vector = load(index += launch.rows))
			stage(port, lane, mover, index, vector);
	};

	leave<NORM, true>(launch,
			  take_step<true, true>(launch, launch, lane, slots.of(lane.step), scatter,
						[&] { fetch_own<NORM, true>(launch); }) &&
				  take_step<true, false>(
					  launch, launch, lane, slots.of(lane.step),
					  [&] { share_sum(launch, lane); }, [] {}));
}

KERNELS(tagged_oneshot, oneshot_on_mesh, twr_launch)
KERNELS(tagged_flood, flood, twr_schedule_launch)
KERNELS(tagged_twoshot, twoshot, twr_launch)
