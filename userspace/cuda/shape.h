/* SPDX-License-Identifier: MIT */
/* How a plan is launched. Unlike the plan, this may differ between ranks. */
#ifndef TWR_CUDA_SHAPE_H
#define TWR_CUDA_SHAPE_H

#include <stdbool.h>

#include "collective/wire.h"

#define TWR_MAX_SHARED_BYTES (64U << 10)

enum twr_kernel {
	TWR_KERNEL_ONESHOT = TWR_ALGO_ONESHOT,
	TWR_KERNEL_TWOSHOT = TWR_ALGO_TWOSHOT,
	TWR_KERNEL_STAGED = TWR_ALGO_STAGED,
	TWR_KERNEL_BRIEF_ONESHOT,
	TWR_KERNEL_BRIEF_STAGED,
	TWR_KERNEL_ALL_GATHER,
	TWR_KERNELS,
};

/* kernels.cu has one twr_<name>_<type> for each. */
extern const char *const twr_kernel_names[TWR_KERNELS];

struct twr_shape {
	enum twr_kernel kernel;
	unsigned int blocks, threads;
	unsigned int slice; /* each block's bytes of a piece */
	unsigned int span; /* its shared memory for each rank's data */
	unsigned int paced_bytes; /* the wire's work that each lane lets pass for each before it */
};

/* @aligned: both buffers are, to a vector. */
struct twr_shape twr_shape_of(enum twr_collective collective, const struct twr_plan *plan,
			      unsigned int ranks, unsigned int staged_blocks, bool aligned);

#endif /* TWR_CUDA_SHAPE_H */
