/* SPDX-License-Identifier: MIT */
/* Ranks as threads on the local backend, which call in graphs. Any error ends the process. */
#ifndef TWR_TEST_CREW_H
#define TWR_TEST_CREW_H

#include <pthread.h>

#include "collective/comm.h"
#include "collective/topology.h"

#define MUST(call) crew_must(call, #call)

struct crew {
	int ranks;
	enum twr_cabling cabling;
	const char *algo;
	bool gpu;
	void (*run)(struct crew *crew, struct twr_comm *comm, int rank, void *stream);
	pthread_barrier_t barrier;
};

void crew_must(int error, const char *call);
/* Calls run() for each rank. The stream is TWR_HOST without a GPU. */
void crew_run(struct crew crew);
/* Ranks that share a context must not allocate, free or load while one of their kernels waits. */
void crew_meet(struct crew *crew);

#ifdef TWR_HAVE_CUDA
#include "gpu/driver.h"

char *crew_alloc(size_t bytes);
void crew_copy_in(void *to, const void *from, size_t bytes, void *stream);
void crew_copy_out(void *to, const void *from, size_t bytes, void *stream);
/* A kernel of probes.cu, whose one argument is at @argument. */
void crew_launch(CUfunction kernel, unsigned int blocks, void *argument, void *stream);
CUfunction crew_kernel(const char *name);

void crew_begin_graph(void *stream);
CUgraphExec crew_end_graph(void *stream);
/* Every rank must replay at once. */
void crew_replay(struct crew *crew, struct twr_comm *comm, CUgraphExec graph, unsigned int count,
		 void *stream);
#endif

#endif /* TWR_TEST_CREW_H */
