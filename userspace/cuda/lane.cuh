/* SPDX-License-Identifier: MIT */
/* A block's side of a lane's steps: requests, the doorbell, the wait, and failure. */
#ifndef TWR_CUDA_LANE_CUH
#define TWR_CUDA_LANE_CUH

#include <twinrail_device.cuh>

#include "launch.h"

constexpr uint32_t WARP = 32;
constexpr uint32_t WHOLE_WARP = ~0U;

struct lane {
	twr_step step;
	bool entered;
	bool failed; /* as far as this thread knows; the block agrees after each step */
	bool overlaps; /* thread 0: another kernel holds the lane */
	uint64_t reason; /* if this thread saw the step fail */
	uint64_t seen; /* the signal that it waited for */
};

TWR_SHARED uint32_t peers_of(const twr_launch &launch)
{
	return launch.wire.layout.ranks - 1;
}

TWR_SHARED uint32_t load_state(const uint32_t &word)
{
	uint32_t value;

	asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(&word) : "memory");
	return value;
}

/*
 * Call it with the input's loads under way, and the two trips to device memory are one.
 *
 * A fence waits for the whole GPU's writes to host memory. If all lanes staged at once, none could
 * ring until the last had finished, so each holds back for as long as the wire will be busy with
 * the lanes before it.
 */
TWR_SHARED void enter_lane(const twr_launch &launch, lane &lane)
{
	twr_gpu_state *state = launch.state;
	uint32_t failed, busy = 0, delay_ns = lane.step.lane * launch.pace_ns;

	if (lane.entered)
		return;
	lane.step.number = load_state(state->steps[lane.step.lane]);
	failed = load_state(state->failed);
	if (threadIdx.x == 0 && blockIdx.x == lane.step.lane)
		busy = atomicExch(&state->busy[lane.step.lane], 1);
	if (delay_ns)
		for (uint64_t start = twr_device_now_ns(); twr_device_now_ns() - start < delay_ns;)
			;
	lane.entered = true;
	lane.failed = failed;
	lane.overlaps = busy;
}

/* The first thread to fail tells the host and the peers. The others find state->failed set. */
TWR_SHARED void report(const twr_launch &launch, uint64_t reason, uint64_t peer_call)
{
	volatile twr_failure *failure = reinterpret_cast<twr_failure *>(launch.send);
	uint32_t doorbell = twr_abort_doorbell(&launch.wire.layout);
	uint32_t rung;

	if (atomicExch(&launch.state->failed, 1))
		return;
	failure->call = launch.call;
	failure->peer_call = peer_call;
	/* Pairs with the acquire of the reason in twr_comm_check(). */
	__threadfence_system();
	failure->reason = reason;
	rung = *const_cast<volatile uint32_t *>(&launch.ring.doorbells[doorbell]);
	twr_device_write(launch.ring, doorbell, rung,
			 twr_request{ .op = TWR_OP_ABORT,
				      .flags = TWR_ABORT_PASS_ON,
				      .signal_value = reason });
	twr_device_ring(launch.ring, doorbell, rung + 1);
#pragma unroll 1
	for (uint32_t ms = 0; ms < failure->hold_ms; ms++)
		for (uint64_t end = twr_device_now_ns() + 1000000; twr_device_now_ns() < end;)
			;
}

TWR_SHARED void leave_lane(const twr_launch &launch, const lane &lane)
{
	uint32_t rank = launch.wire.rank;

	if (lane.failed && (lane.reason || lane.overlaps))
		report(launch,
		       lane.overlaps ? twr_reason(TWR_CAUSE_OVERLAP, rank, rank, 0) : lane.reason,
		       lane.seen & TWR_CALL_MASK);
	if (threadIdx.x == 0 && blockIdx.x == lane.step.lane)
		launch.state->busy[lane.step.lane] = 0;
}

/*
 * Writes the step's requests, on the last warp, which has the least to stage. With @scatter each
 * peer gets a send piece of its own; length_for(index) says how much of it.
 */
template <typename LengthFor>
TWR_SHARED void write_requests(const twr_launch &launch, const lane &lane, bool scatter,
			       LengthFor length_for)
{
	uint32_t index = blockDim.x - 1 - threadIdx.x;

	if (index < peers_of(launch) && !lane.failed)
		twr_device_write(launch.ring, lane.step.lane,
				 lane.step.number * peers_of(launch) + index,
				 twr_step_request(&launch.wire, lane.step, launch.call, index,
						  scatter ? index : 0, length_for(index)));
}

/*
 * The first warp waits, a thread for each peer, so that one trip to host memory polls them all.
 * Returns why the step failed, on at least one thread, or zero on all. As on the CPU, a peer
 * whose signal has come may leave, and calls are compared only once all have come.
 */
TWR_SHARED uint64_t await_peers(const twr_launch &launch, twr_step step, uint64_t *seen)
{
	uint32_t rank = launch.wire.rank, peer = twr_peer_rank(rank, threadIdx.x);
	auto signal = reinterpret_cast<const twr_signal *>(launch.receive +
							   twr_signal_offset(step, peer));
	uint64_t value = twr_signal_value(step.number, launch.call), deadline = 0;
	bool arrived = threadIdx.x >= peers_of(launch);

	*seen = value;
	for (;;) {
		uint32_t status = 0;
		uint64_t reason = 0;

		/* After a status that has ended, the polls are the last look that the ring asks for. */
		if (deadline && !arrived)
			status = twr_device_status(launch.ring,
						   launch.wire.status_indexes[threadIdx.x]);
#pragma unroll 1
		for (uint32_t polls = 0; polls < TWR_DEVICE_POLLS; polls++) {
			if (!arrived)
				arrived = twr_device_test(signal, value, TWR_STEP_MASK, seen);
			if (__all_sync(WHOLE_WARP, arrived))
				return *seen == value ? 0 :
							twr_reason(TWR_CAUSE_DISAGREED, rank, peer,
								   launch.call);
		}
		if (!deadline)
			deadline = twr_device_now_ns() + launch.timeout_ms * 1000000ULL;
		/* If another block has failed, report() ignores this reason. */
		if (!arrived && (TWR_STATUS_ENDED(status) || load_state(launch.state->failed)))
			reason = twr_reason(TWR_CAUSE_LOST, rank, peer, status);
		else if (!arrived && twr_device_now_ns() > deadline)
			reason = twr_reason(TWR_CAUSE_LATE, rank, peer, launch.timeout_ms);
		if (__any_sync(WHOLE_WARP, reason != 0))
			return reason;
	}
}

/* For exchange(), where a block has the lane to itself. */
TWR_SHARED uint64_t meet_as_block(const twr_launch &launch, twr_step step, uint64_t *seen)
{
	if (threadIdx.x == 0) {
		twr_device_ring(launch.ring, step.lane, (step.number + 1) * peers_of(launch));
		launch.state->steps[step.lane] = step.number + 1;
	}
	__syncwarp();
	return await_peers(launch, step, seen);
}

/*
 * Carries out the step that the block has staged, by having the first warp call meet(). The peers'
 * puts are there on return, unless lane.failed. The caller then moves on to the next step.
 */
template <typename Meet> TWR_SHARED void exchange(const twr_launch &launch, lane &lane, Meet meet)
{
	/* Puts every thread's staging, and its reads of the last step, before the doorbell. */
	lane.failed = __syncthreads_or(lane.failed || lane.overlaps);
	lane.reason = lane.seen = 0;
	if (threadIdx.x < WARP && !lane.failed)
		lane.reason = meet(launch, lane.step, &lane.seen);
	/* Puts the first warp's acquire before every thread's reads. */
	lane.failed = __syncthreads_or(lane.failed || lane.reason);
}

#endif /* TWR_CUDA_LANE_CUH */
