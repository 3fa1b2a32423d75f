/* SPDX-License-Identifier: MIT */
/* Kernels that make a call's input and judge its output on the GPU, so that no size is too large. */
#ifndef TWR_TEST_PROBES_H
#define TWR_TEST_PROBES_H

#include <stdint.h>

#define PROBE_THREADS 256

enum probed {
	ALL_REDUCE,
	REDUCE_SCATTER,
	ALL_GATHER,
	ALL_TO_ALL,
	BROADCAST, /* from the last rank */
	SHIFT, /* a message to the next rank */
	PROBED_CALLS,
};

/* In device memory. */
struct tally {
	unsigned long long checked, wrong;
	unsigned long long started, ns;
	uint32_t round; /* each has other data */
};

/* Every kernel's one argument. */
struct probe {
	enum probed call;
	uint32_t width; /* 2 for bf16, 4 for fp32 */
	uint32_t rank, ranks;
	uint32_t skew_ns; /* the most that a rank dawdles */
	uint64_t count;
	char *in, *out;
	struct tally *tally;
};

#define SCATTERS(call) ((call) == REDUCE_SCATTER || (call) == ALL_TO_ALL)
#define GATHERS(call) ((call) == ALL_GATHER || (call) == ALL_TO_ALL)

#endif /* TWR_TEST_PROBES_H */
