/* SPDX-License-Identifier: MIT */
/* How a call is launched. Unlike its plan, this may differ between ranks. */
#ifndef TWR_COLLECTIVE_CUDA_SHAPE_H
#define TWR_COLLECTIVE_CUDA_SHAPE_H

#include <stdbool.h>

#include "collective/core/communicator.h"

/* GB10 lets a block have 99 KiB, and a kernel may have a little of its own besides. */
#define TWR_MAX_SHARED_BYTES (96U << 10)
#define TWR_MAX_THREADS 512U

enum twr_kernel {
	TWR_KERNEL_ONESHOT,
	TWR_KERNEL_FLOOD,
	TWR_KERNEL_TWOSHOT,
	TWR_KERNEL_ONESHOT_NORM, /* those three, fused */
	TWR_KERNEL_FLOOD_NORM,
	TWR_KERNEL_TWOSHOT_NORM,
	TWR_KERNEL_TAGGED, /* those six, for tagged plans */
	TWR_KERNEL_STAGED = 2 * TWR_KERNEL_TAGGED, /* for bf16, fp16 and fp32 */
	TWR_KERNEL_BRIEF_STAGED = TWR_KERNEL_STAGED + 3, /* likewise */
	TWR_KERNEL_NORM = TWR_KERNEL_BRIEF_STAGED + 3,
	TWR_KERNEL_SCHEDULE, /* for a work that is packed or has rows */
	TWR_KERNEL_BATCH, /* for any other works, one or several */
	TWR_KERNEL_SHORT_BATCH, /* replaces the batch kernel at the launch, for one work or two */
	TWR_KERNEL_PIPE,
	TWR_KERNELS,
};

struct twr_shape {
	enum twr_kernel kernel;
	unsigned int blocks, rows; /* the grid */
	unsigned int threads;
	unsigned int shared_bytes;
	unsigned int slice, span; /* for staged; see struct twr_launch */
	unsigned int mover_rows; /* for tagged; likewise */
	unsigned int most_shift; /* for a schedule; see struct twr_work_launch */
	unsigned int paced_bytes; /* the wire's work that each lane lets pass for each before it */
};

static inline bool twr_kernel_is_fused(enum twr_kernel kernel)
{
	return kernel < TWR_KERNEL_STAGED && kernel % TWR_KERNEL_TAGGED >= TWR_KERNEL_ONESHOT_NORM;
}

static inline bool twr_kernel_is_staged(enum twr_kernel kernel)
{
	return kernel >= TWR_KERNEL_STAGED && kernel < TWR_KERNEL_NORM;
}

/* Whether one of decode.cu's or tagged.cu's kernels will run it. */
bool twr_is_decode(const struct twr_work *work, unsigned int ranks);
/* If @work has a norm and this kernel is not fused, that of twr_shape_of_norm() must follow. */
struct twr_shape twr_shape_of(const struct twr_work *work, unsigned int ranks,
			      unsigned int staged_blocks);
struct twr_shape twr_shape_of_norm(const struct twr_work *work);
struct twr_shape twr_shape_of_flows(const struct twr_flows *flows);

#endif /* TWR_COLLECTIVE_CUDA_SHAPE_H */
