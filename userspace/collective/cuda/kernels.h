/* SPDX-License-Identifier: MIT */
/* A communicator's kernels: loading them, and launching one. The context must be current. */
#ifndef TWR_COLLECTIVE_CUDA_KERNELS_H
#define TWR_COLLECTIVE_CUDA_KERNELS_H

#include "gpu/driver.h"
#include "launch.h"
#include "shape.h"

#define TWR_IMAGES 6

struct twr_kernels {
	CUmodule modules[TWR_IMAGES];
	CUfunction functions[TWR_KERNELS];
	struct twr_port port; /* but for the wire, which changes as channels are opened */
	const struct twr_schedule *schedules; /* the planner's, in device memory */
	unsigned int wire_bytes_per_us;
	unsigned int fetching_blocks;
	unsigned int staged_blocks; /* the most that are sure to be resident together */
	bool crowded; /* the ranks on this GPU could have a lane on most of its multiprocessors */
};

/* Unload them whether or not this succeeds. */
int twr_kernels_load(struct twr_kernels *kernels);
void twr_kernels_unload(struct twr_kernels *kernels);

/* Once @comm has joined. */
int twr_kernels_attach(struct twr_kernels *kernels, const struct twr_comm *comm,
		       struct twr_gpu_state *state);

/* These have the same type, so that either can be put in order with the calls before it. */
typedef int twr_launch_fn(const struct twr_kernels *kernels, const struct twr_comm *comm,
			  const void *what, CUstream stream);
twr_launch_fn twr_launch_work, twr_launch_flows;

#endif /* TWR_COLLECTIVE_CUDA_KERNELS_H */
