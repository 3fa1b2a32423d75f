/* SPDX-License-Identifier: MIT */
/* The arguments of a captured graph's kernels. The context must be current. */
#ifndef TWR_COLLECTIVE_CUDA_GRAPH_H
#define TWR_COLLECTIVE_CUDA_GRAPH_H

#include "collective/prefetch/weights.h"
#include "kernels.h"

struct twr_kernel_pointers {
	struct twr_kernel_pointer *all; /* the caller frees it */
	size_t count, room;
	unsigned int sites; /* that the graph has */
};

/* The collectives are the launches of @kernels. What cannot be read is left out. */
struct twr_kernel_pointers twr_graph_pointers(CUgraph graph, const struct twr_kernels *kernels);

struct twr_captured_call {
	cuuint64_t capture;
	CUgraphNode node;
};

/*
 * Call it once a collective has been captured from @stream, and it becomes the @last. The one
 * before it in that graph then no longer waits for its own puts to leave: this one cannot end until
 * every neighbour has them. If that cannot be arranged, the wait stays.
 */
void twr_graph_follow(struct twr_captured_call *last, CUstream stream);

#endif /* TWR_COLLECTIVE_CUDA_GRAPH_H */
