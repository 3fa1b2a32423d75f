/* SPDX-License-Identifier: MIT */
/*
 * A block's side of a lane's steps. With @MESH, a kernel is for that cabling alone, and leaves out
 * all that floods need. At the decode sizes, each instruction adds to the latency.
 */
#ifndef TWR_COLLECTIVE_CUDA_LANE_CUH
#define TWR_COLLECTIVE_CUDA_LANE_CUH

#include "prefetch.cuh"

struct lane : hold {
	twr_step step;
};

TWR_SHARED uint32_t peers_of(const twr_port &port)
{
	return port.wire.layout.ranks - 1;
}

/* Call it with the input's loads under way, and the two trips to device memory are one. */
template <bool MESH> TWR_SHARED lane enter_lane(const twr_port &port, uint32_t number)
{
	const twr_counters &counters = port.state->counters;
	twr_step step = { number, load_state(counters.steps[number]),
			  MESH ? 0 : load_state(counters.floods[number]) };

	return { take_doorbell(port, number, blockIdx.x == number), step };
}

/* The one thread that keeps the timeline. */
TWR_SHARED bool is_timekeeper()
{
	return blockIdx.x == 0 && threadIdx.x == blockDim.x - 1;
}

/* As twr_span_open(). Its loads, too, share the input's trip to device memory. */
TWR_SHARED void open_span(const twr_launch &launch)
{
	twr_call_span &span = launch.port.state->counters.span;
	uint32_t number, site = 0;

	if (!is_timekeeper())
		return;
	number = span.number;
	if (launch.site)
		site = begin_fetch(launch, launch.port.prefetch->choice, number + 1);
#pragma unroll 1 /* for want of registers */
	for (uint32_t i = 0; i < sizeof(span) / sizeof(uint4); i++)
		reinterpret_cast<uint4 *>(launch.port.timeline + number % TWR_TIMELINE_SPANS)[i] =
			reinterpret_cast<uint4 *>(&span)[i];
	asm volatile("" ::: "memory");
	span = { twr_device_now_ns(), 0, launch.call, number + 1, site };
}

/* After the block's last wait. */
TWR_SHARED void leave_lane(const twr_port &port)
{
	return_doorbell(port, blockIdx.x);
	if (!is_timekeeper())
		return;
	set_running(port, 0);
	port.state->counters.span.end_ns = twr_device_now_ns();
}

/*
 * A fence waits for the whole GPU's writes to host memory. If all lanes staged at once, none could
 * ring until the last had finished, so each holds back for as long as the wire will be busy with
 * the lanes before it.
 */
TWR_SHARED void await_turn(const twr_launch &launch)
{
	if (blockIdx.x)
		pause_ns(blockIdx.x * launch.pace_ns);
}

/* Requests are the work of the last warp, which has the least to stage. */
TWR_SHARED uint32_t request_index()
{
	return blockDim.x - 1 - threadIdx.x;
}

/* On a mesh. With @scatter each peer gets a send piece of its own, and length_for(index) of it. */
template <typename LengthFor>
TWR_SHARED void write_puts(const twr_launch &launch, const lane &lane, bool scatter,
			   LengthFor length_for)
{
	const twr_port &port = launch.port;
	uint32_t index = request_index();

	if (index < peers_of(port) && !lane.failed)
		twr_device_write(port.ring, lane.step.lane,
				 lane.step.number * peers_of(port) + index,
				 twr_step_request(&port.wire, lane.step, launch.call, index,
						  scatter ? index : 0, length_for(index)));
}

/* No reader sees a part of an 8-byte word that this stores. */
TWR_SHARED void store_words(void *address, uint4 vector)
{
	asm volatile("{ .reg .b64 a, b; mov.b64 a, {%1, %2}; mov.b64 b, {%3, %4};"
		     "st.relaxed.sys.global.v2.b64 [%0], {a, b}; }"
		     :
		     : "l"(address), "r"(vector.x), "r"(vector.y), "r"(vector.z), "r"(vector.w)
		     : "memory");
}

/*
 * One warp writes the lane's @count requests from number @first on. Each thread writes a quarter, so
 * that a request is one write to host memory. If they are @unfenced, ring_unfenced() may follow.
 */
template <typename RequestOf>
TWR_SHARED void write_requests(const twr_port &port, const lane &lane, uint32_t first,
			       uint32_t count, bool unfenced, RequestOf request_of)
{
	const twr_ring_view &ring = port.ring;
	uint32_t quarter = threadIdx.x % 4, invert = -static_cast<uint32_t>(unfenced);

#pragma unroll 1
	for (uint32_t index = threadIdx.x % WARP / 4; index < count && !lane.failed;
	     index += WARP / 4) {
		twr_request request = request_of(index);
		uint4 quarters[4], own;

		memcpy(quarters, &request, sizeof(request));
		own = quarter & 2 ? (quarter & 1 ? uint4(quarters[3]) : uint4(quarters[2])) :
				    (quarter & 1 ? uint4(quarters[1]) : uint4(quarters[0]));
		store_words(reinterpret_cast<uint4 *>(
				    &ring.requests[lane.step.lane * ring.depth +
						   ((first + index) & (ring.depth - 1))]) +
				    quarter,
			    { own.x ^ invert, own.y ^ invert, own.z ^ invert, own.w ^ invert });
	}
}

TWR_SHARED void ring_unfenced(const twr_port &port, uint32_t doorbell, uint32_t count)
{
	asm volatile("st.relaxed.sys.global.u32 [%0], %1;"
		     :
		     : "l"(&port.ring.doorbells[doorbell]), "r"(count)
		     : "memory");
}

TWR_SHARED void write_orders(const twr_launch &launch, const twr_schedule &schedule,
			     const twr_plan &plan, const lane &lane, uint64_t chunk, uint32_t stage,
			     bool unfenced = false)
{
	const twr_wire *wire = &launch.port.wire;
	uint32_t first = schedule.stages[stage].orders;

	if (request_index() < WARP)
		write_requests(launch.port, lane, twr_step_first_request(wire, lane.step),
			       schedule.stages[stage + 1].orders - first, unfenced,
			       [&](uint32_t index) {
				       return twr_order_request(wire, &plan, &schedule, lane.step,
								chunk, launch.call,
								schedule.orders[first + index]);
			       });
}

/* What the doorbell holds once the steps before @next have been rung. */
template <bool MESH> TWR_SHARED uint32_t rung_before(const twr_port &port, twr_step next)
{
	return MESH ? next.number * peers_of(port) : twr_step_first_request(&port.wire, next);
}

/* After a call's last exchange. @next is the step after that. */
template <bool MESH> TWR_SHARED void await_steps_sent(const twr_launch &launch, twr_step next)
{
	if (!launch.followed)
		await_sent(launch.port, launch.call, next.lane,
			   rung_before<MESH>(launch.port, next));
}

/* For the thread that has rung @step. Its slot is not primed until a tagged step says so. */
TWR_SHARED void count_step(const twr_port &port, twr_step step, bool flood)
{
	twr_step next = twr_step_next(step, flood);

	port.state->counters.steps[step.lane] = next.number;
	if (flood)
		port.state->counters.floods[step.lane] = next.floods;
	port.state->slots[twr_step_slot(step)].primed = 0;
}

/* What a warp's thread @from listens for. */
template <bool MESH>
TWR_SHARED watch watch_step(const twr_launch &launch, twr_step step, bool flood, uint32_t from)
{
	const twr_wire *wire = &launch.port.wire;
	twr_step heard = MESH ? step : twr_step_heard(wire, step, from);

	return { static_cast<bool>(twr_step_awaited(wire, flood) >> from & 1),
		 twr_signal_offset(heard, from), twr_signal_value(heard.number, launch.call),
		 TWR_STEP_MASK };
}

/*
 * On a mesh, calls are compared only once all have come, as on the CPU. With @watches_sent, a
 * thread also reads the lane's sent counter, into its verdict.
 */
template <bool MESH>
TWR_SHARED verdict ring_and_wait(const twr_launch &launch, twr_step step, bool flood,
				 bool rung = false, bool watches_sent = false)
{
	const twr_port &port = launch.port;
	const twr_wire *wire = &port.wire;
	watch watch = watch_step<MESH>(launch, step, flood, threadIdx.x);
	verdict why;

	watch.counter = watches_sent ? sent_counter(port, step.lane) : nullptr;
	if (threadIdx.x == 0) {
		if (!rung)
			twr_device_ring(port.ring, step.lane,
					rung_before<MESH>(port, twr_step_next(step, flood)));
		count_step(port, step, flood);
	}
	__syncwarp();
	why = await_signals(
		port, watch, !MESH && wire->layout.flood_capacity,
		[&](uint32_t from) { return wire->via[twr_peer_index(wire->rank, from)]; },
		[](uint64_t) { return verdict{}; });
	if (__builtin_expect(!why.reason && why.seen && why.seen != watch.value, 0))
		why.reason = blame(port, TWR_CAUSE_DISAGREED, threadIdx.x, launch.call).reason;
	return why;
}

/*
 * Carries out the step that the block has staged. If that succeeds, the peers' puts are there, and
 * the caller moves on to the next step.
 */
template <bool MESH>
TWR_SHARED bool exchange(const twr_launch &launch, lane &lane, bool flood = false)
{
	return convene(launch.port, launch.call, lane,
		       [&] { return ring_and_wait<MESH>(launch, lane.step, flood); });
}

#endif /* TWR_COLLECTIVE_CUDA_LANE_CUH */
