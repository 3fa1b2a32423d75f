/* SPDX-License-Identifier: MIT */
/* What every kernel does at its port: waiting for signals, and failing. */
#ifndef TWR_COLLECTIVE_CUDA_PORT_CUH
#define TWR_COLLECTIVE_CUDA_PORT_CUH

#include <twinrail_device.cuh>

#include "launch.h"

constexpr uint32_t WARP = TWR_WARP;
constexpr uint32_t WHOLE_WARP = ~0U;

/* A kernel may have been launched early, so this comes before it touches any memory. */
TWR_SHARED void await_earlier_kernels()
{
	asm volatile("griddepcontrol.wait;" ::: "memory");
}

/* Only after a block's last wait: the next kernel could take the room of a peer on this GPU. */
TWR_SHARED void admit_next_kernel(const twr_port &port)
{
	if (port.admits_early)
		asm volatile("griddepcontrol.launch_dependents;");
}

TWR_SHARED bool has_timed_out(const twr_port &port, uint64_t waited_ns)
{
	return port.timeout_ms >= 0 && waited_ns > port.timeout_ms * 1000000ULL;
}

TWR_SHARED uint32_t load_state(const uint32_t &word)
{
	uint32_t value;

	asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(&word) : "memory");
	return value;
}

TWR_SHARED void pause_ns(uint32_t ns)
{
	for (uint64_t start = twr_device_now_ns(); twr_device_now_ns() - start < ns;)
		;
}

/* What the first warp makes of a wait. On at least one thread of a failed one, there is a reason. */
struct verdict {
	uint64_t reason;
	uint64_t seen; /* the signal that this thread waited for */
	uint32_t counted; /* what this thread last read from its watch's counter */
};

TWR_SHARED verdict blame(const twr_port &port, twr_cause cause, uint32_t culprit, uint64_t detail)
{
	return { twr_reason(cause, port.wire.rank, culprit, detail) };
}

/* The first thread to fail tells the host and the peers. The others find state->failed set. */
TWR_SHARED void report(const twr_port &port, uint64_t call, verdict why)
{
	volatile twr_failure *failure = reinterpret_cast<twr_failure *>(port.send);
	uint32_t doorbell = twr_abort_doorbell(&port.wire.layout);
	uint32_t rung;

	if (atomicExch(&port.state->failed, 1))
		return;
	failure->call = call;
	failure->peer_call = why.seen & TWR_CALL_MASK;
	/* Pairs with the acquire of the reason in twr_comm_check(). */
	__threadfence_system();
	failure->reason = why.reason;
	rung = *const_cast<volatile uint32_t *>(&port.ring.doorbells[doorbell]);
	twr_device_write(port.ring, doorbell, rung,
			 twr_request{ .op = TWR_OP_ABORT,
				      .flags = TWR_ABORT_PASS_ON,
				      .signal_value = why.reason });
	twr_device_ring(port.ring, doorbell, rung + 1);
	/* The host ends the hold by clearing its length. */
	for (uint64_t since = twr_device_now_ns();
	     twr_device_now_ns() - since < failure->hold_ms * 1000000ULL;)
		pause_ns(1000000);
}

/* One thread's part in a wait: thread n listens for rank n. */
struct watch {
	bool awaited;
	uint32_t offset; /* of the signal */
	uint64_t value, mask; /* it has come once these bits match */
	const volatile uint32_t *counter; /* if any, the first polls read this in the same trip */
};

/*
 * The first warp waits, so that one trip to host memory polls every peer. More pollers would only
 * slow it: reads of one address queue up. As on the CPU, a peer whose signal has come may leave.
 *
 * It ends once all have come, or with @hasty once one has come that differs from its value.
 * channel_of(rank) is the index of the peer that brings a rank's signal. A long wait asks
 * stuck(waited_ns) again and again whether there is a reason to give up.
 */
template <typename ChannelOf, typename Stuck>
TWR_SHARED verdict await_signals(const twr_port &port, watch watch, bool hasty,
				 ChannelOf channel_of, Stuck stuck)
{
	auto signal = reinterpret_cast<const twr_signal *>(port.receive + watch.offset);
	uint64_t seen = watch.value, since = 0;
	uint32_t counted = 0;

	for (;;) {
		uint32_t status = 0, nearest;
		verdict why = {};

		/* After a status that has ended, the polls are the last look that the ring asks for. */
		if (since && watch.awaited)
			status = twr_device_status(
				port.ring, port.wire.status_indexes[channel_of(threadIdx.x)]);
#pragma unroll 1
		for (uint32_t polls = 0; polls < TWR_DEVICE_POLLS; polls++) {
			if (watch.counter && !since)
				counted = *watch.counter;
			if (watch.awaited)
				watch.awaited =
					!twr_device_test(signal, watch.value, watch.mask, &seen);
			if (!__any_sync(WHOLE_WARP, watch.awaited))
				return { 0, seen, counted };
		}
		if (hasty && __any_sync(WHOLE_WARP, !watch.awaited && seen != watch.value))
			return { 0, watch.awaited ? watch.value : seen, counted };
		if (!since)
			since = twr_device_now_ns();
		/* In a flood, the nearest rank that is missing holds up those behind it. */
		nearest = __reduce_min_sync(WHOLE_WARP,
					    watch.awaited ? port.wire.hops[threadIdx.x] : ~0U);
		/* If another block has failed, report() ignores this reason. */
		if (watch.awaited && (TWR_STATUS_ENDED(status) || load_state(port.state->failed)))
			why = blame(port, TWR_CAUSE_LOST,
				    twr_peer_rank(port.wire.rank, channel_of(threadIdx.x)), status);
		else if (watch.awaited && port.wire.hops[threadIdx.x] == nearest &&
			 has_timed_out(port, twr_device_now_ns() - since))
			why = blame(port, TWR_CAUSE_LATE, threadIdx.x, port.timeout_ms);
		else if (watch.awaited)
			why = stuck(twr_device_now_ns() - since);
		if (__any_sync(WHOLE_WARP, why.reason != 0))
			return why;
	}
}

TWR_SHARED const volatile uint32_t *sent_counter(const twr_port &port, uint32_t doorbell)
{
	return reinterpret_cast<const volatile uint32_t *>(port.sent + doorbell * port.sent_stride);
}

/*
 * As twr_watch_sent(), for the requests below @rung, so that a process may end once its stream is
 * synchronised. The block's last thread waits, and the others go on. Call it with the loads of the
 * peers' data under way, and its trip to host memory is one with theirs.
 */
TWR_SHARED void await_sent(const twr_port &port, uint64_t call, uint32_t doorbell, uint32_t rung)
{
	const volatile twr_ring_header *header = port.ring.header;
	uint64_t since = 0;

	if (threadIdx.x != blockDim.x - 1)
		return;
#pragma unroll 1
	for (uint32_t polls = 1;
	     __builtin_expect(static_cast<int32_t>(rung - *sent_counter(port, doorbell)) > 0, 0);
	     polls++) {
		if (polls % TWR_DEVICE_POLLS)
			continue;
		if (header->fault)
			return;
		if (!since)
			since = twr_device_now_ns();
		if (has_timed_out(port, twr_device_now_ns() - since))
			return report(
				port, call,
				blame(port, TWR_CAUSE_UNSENT, port.wire.rank, port.timeout_ms));
	}
}

/* A block's hold on a doorbell. */
struct hold {
	bool failed; /* as far as this thread knows; the block agrees at each meeting */
	uint32_t overlaps; /* thread 0: another kernel has the doorbell */
};

/* Nothing here waits for device memory, so call it with the input's loads under way. */
TWR_SHARED hold take_doorbell(const twr_port &port, uint32_t doorbell, bool marks = true)
{
	return { load_state(port.state->failed) != 0,
		 marks && threadIdx.x == 0 ? atomicExch(&port.state->busy[doorbell], 1) : 0 };
}

TWR_SHARED void return_doorbell(const twr_port &port, uint32_t doorbell)
{
	if (threadIdx.x == 0)
		port.state->busy[doorbell] = 0;
}

/* Has the first warp call meet(), between two barriers. False if the communicator has failed. */
template <typename Meet>
TWR_SHARED bool convene(const twr_port &port, uint64_t call, hold &hold, Meet meet)
{
	verdict why = {};

	/* Puts every thread's staging, and its reads of the last step, before a doorbell. */
	hold.failed = __syncthreads_or(hold.failed || hold.overlaps);
	if (threadIdx.x < WARP && !hold.failed)
		why = meet();
	if (__builtin_expect(why.reason || hold.overlaps, 0))
		report(port, call,
		       hold.overlaps ? blame(port, TWR_CAUSE_OVERLAP, port.wire.rank, 0) : why);
	/* Puts the first warp's acquire before every thread's reads. */
	hold.failed = __syncthreads_or(hold.failed || why.reason);
	return !hold.failed;
}

#endif /* TWR_COLLECTIVE_CUDA_PORT_CUH */
