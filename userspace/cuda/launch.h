/* SPDX-License-Identifier: MIT */
/* What the GPU executor's two sides share. */
#ifndef TWR_CUDA_LAUNCH_H
#define TWR_CUDA_LAUNCH_H

#include "collective/wire.h"

#define TWR_GPU_VECTOR 16U /* the bytes that a thread moves at a time */

/* In device memory, so that a graph's replay carries on from whatever ran last. */
struct twr_gpu_state {
	uint32_t failed;
	uint32_t arrivals; /* staged: the blocks that have staged their part */
	uint32_t released; /* staged: one more than the last step whose puts have come */
	uint32_t steps[TWR_MAX_LANES]; /* each lane's next */
	uint32_t busy[TWR_MAX_LANES]; /* a kernel is using the lane */
};

/* A kernel's one argument. Addresses are the GPU's. */
struct twr_launch {
	const char *in;
	char *out;
	struct twr_gpu_state *state;
	uint64_t call;
	struct twr_plan plan;
	uint32_t span; /* shared memory for each rank's data */
	uint32_t slice; /* staged: each block's bytes of a chunk */
	uint32_t pace_ns; /* between the starts of two lanes */
	uint32_t timeout_ms;
	char *send;
	const char *receive;
	struct twr_ring_view ring;
	struct twr_wire wire;
};

#endif /* TWR_CUDA_LAUNCH_H */
