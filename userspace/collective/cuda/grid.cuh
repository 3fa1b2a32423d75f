/* SPDX-License-Identifier: MIT */
/*
 * A whole grid on one lane, for staged. Its blocks share one doorbell and one flag, so they must
 * all be resident. The last to arrive rings, and polls for the rest: reads of one host address
 * queue up, a microsecond each.
 */
#ifndef TWR_COLLECTIVE_CUDA_GRID_CUH
#define TWR_COLLECTIVE_CUDA_GRID_CUH

#include "lane.cuh"

/* Releases this block's staging to the last to arrive, whose doorbell passes it on. */
TWR_SHARED bool arrives_last(const twr_launch &launch)
{
	uint32_t earlier = 0;

	if (threadIdx.x == 0)
		asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;"
			     : "=r"(earlier)
			     : "l"(&launch.port.state->arrivals), "r"(gridDim.x - 1)
			     : "memory");
	return __shfl_sync(WHOLE_WARP, earlier, 0) == gridDim.x - 1;
}

/* The polling block's time-out comes first; this one is for a block that never starts. */
TWR_SHARED verdict await_release(const twr_launch &launch, twr_step step)
{
	uint64_t since = twr_device_now_ns();
	uint32_t released;

	for (uint32_t polls = 1;; polls++) {
		asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
			     : "=r"(released)
			     : "l"(&launch.port.state->released)
			     : "memory");
		if (released == step.number + 1)
			return {};
		if (polls % TWR_DEVICE_POLLS == 0 &&
		    (load_state(launch.port.state->failed) ||
		     has_timed_out(launch.port, (twr_device_now_ns() - since) / 2)))
			return blame(launch.port, TWR_CAUSE_LOCAL, launch.port.wire.rank,
				     ETIMEDOUT);
	}
}

TWR_SHARED verdict meet_as_grid(const twr_launch &launch, twr_step step)
{
	verdict why;

	if (gridDim.x > 1 && !arrives_last(launch))
		return threadIdx.x == 0 ? await_release(launch, step) : verdict{};
	why = ring_and_wait<true>(launch, step, false);
	if (gridDim.x == 1 || __any_sync(WHOLE_WARP, why.reason != 0))
		return why;
	__syncwarp();
	/* Passes the warp's acquire of the signals on to await_release(). */
	if (threadIdx.x == 0)
		asm volatile("st.release.gpu.global.u32 [%0], %1;"
			     :
			     : "l"(&launch.port.state->released), "r"(step.number + 1)
			     : "memory");
	return {};
}

/* Like exchange(). */
TWR_SHARED bool exchange_as_grid(const twr_launch &launch, lane &lane)
{
	return convene(launch.port, launch.call, lane,
		       [&] { return meet_as_grid(launch, lane.step); });
}

#endif /* TWR_COLLECTIVE_CUDA_GRID_CUH */
