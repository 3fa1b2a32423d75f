/* SPDX-License-Identifier: MIT */
/* What the GPU rig and its kernels agree on. */
#ifndef TWR_BENCH_KERNELS_H
#define TWR_BENCH_KERNELS_H

#include "bench/pattern.h"

#define TWR_BENCH_THREADS 256

/* In device memory, so that every replay of a graph is a new round. */
struct twr_tally {
	unsigned long long started;
	unsigned long long ns;
	unsigned long long wrong;
	uint32_t round;
};

/* Every kernel's one argument. */
struct twr_bench_args {
	struct twr_batch batch;
	struct twr_tally *tally;
	struct twr_tally *report; /* in host memory */
	const char *weights;
	uint64_t work_bytes;
	uint32_t call;
};

#endif /* TWR_BENCH_KERNELS_H */
