/* SPDX-License-Identifier: MIT */
/*
 * A whole grid on one lane, for staged. Its blocks share one doorbell and one flag, so they must
 * all be resident. The last to arrive rings, and polls for the rest: reads of one host address
 * queue up, a microsecond each.
 */
#ifndef TWR_CUDA_GRID_CUH
#define TWR_CUDA_GRID_CUH

#include "lane.cuh"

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
TWR_SHARED uint64_t await_release(const twr_launch &launch, twr_step step)
{
	uint64_t deadline = twr_device_now_ns() + launch.timeout_ms * 2000000ULL;
	uint32_t rank = launch.wire.rank, released;

	for (uint32_t polls = 1;; polls++) {
		asm volatile("ld.acquire.gpu.global.u32 %0, [%1];"
			     : "=r"(released)
			     : "l"(&launch.state->released)
			     : "memory");
		if (released == step.number + 1)
			return 0;
		if (polls % TWR_DEVICE_POLLS == 0 &&
		    (load_state(launch.state->failed) || twr_device_now_ns() > deadline))
			return twr_reason(TWR_CAUSE_LOCAL, rank, rank, ETIMEDOUT);
	}
}

/* For exchange(). */
TWR_SHARED uint64_t meet_as_grid(const twr_launch &launch, twr_step step, uint64_t *seen)
{
	uint64_t reason;

	if (gridDim.x > 1 && !arrives_last(launch))
		return threadIdx.x == 0 ? await_release(launch, step) : 0;
	reason = meet_as_block(launch, step, seen);
	if (gridDim.x == 1 || __any_sync(WHOLE_WARP, reason != 0))
		return reason;
	__syncwarp();
	/* Passes the warp's acquire of the signals on to await_release(). */
	if (threadIdx.x == 0)
		asm volatile("st.release.gpu.global.u32 [%0], %1;"
			     :
			     : "l"(&launch.state->released), "r"(step.number + 1)
			     : "memory");
	return 0;
}

#endif /* TWR_CUDA_GRID_CUH */
