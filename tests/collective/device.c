// SPDX-License-Identifier: MIT
/* A rank's batches on the GPU: on streams, in a graph, or mixed with calls on the CPU. */
#include <stdlib.h>

#include "gpu/memory.h"
#include "rank.h"

#ifdef TWR_HAVE_CUDA

#include "gpu/driver.h"

struct device {
	CUdeviceptr arena;
	CUstream streams[2];
	CUgraphExec graph;
};

/* Ranks that share a context must not allocate or free while one of their kernels waits. */
static void meet(const struct rank *rank)
{
	if (rank->job->barrier)
		pthread_barrier_wait(rank->job->barrier);
}

int device_open(struct rank *rank)
{
	struct device *device = calloc(1, sizeof(*device));
	void *mapped;
	int error = twr_cuda_host_register(rank->arena, &mapped, rank->arena_bytes);

	if (!device)
		abort();
	if (!error)
		error = TWR_CU(cuMemAlloc, &device->arena, rank->arena_bytes);
	for (int i = 0; !error && i < 2; i++)
		error = TWR_CU(cuStreamCreate, &device->streams[i], CU_STREAM_NON_BLOCKING);
	if (error)
		free(device);
	else
		rank->device = device;
	return error;
}

static void drop_graph(struct device *device)
{
	if (device->graph)
		twr_cuda.cuGraphExecDestroy(device->graph);
	device->graph = NULL;
}

void device_close(struct rank *rank)
{
	drop_graph(rank->device);
	for (int i = 0; i < 2; i++)
		twr_cuda.cuStreamDestroy(rank->device->streams[i]);
	twr_cuda.cuMemFree(rank->device->arena);
	twr_cuda_host_unregister(rank->arena);
	free(rank->device);
}

static int call_on(struct rank *rank, const struct call *call, void *stream)
{
	char *arena = stream == TWR_HOST ? rank->arena : (char *)rank->device->arena;

	return make_call(rank, call, arena, stream);
}

/* A failed communicator's calls return its error but are captured all the same. */
static int capture(struct rank *rank, const struct batch *batch)
{
	struct device *device = rank->device;
	CUstream stream = device->streams[0];
	CUgraph graph;
	int error = TWR_CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);

	if (error)
		return error;
	for (unsigned int i = 0; i < batch->count; i++)
		call_on(rank, &batch->calls[i], stream);
	error = TWR_CU(cuStreamEndCapture, stream, &graph);
	if (error)
		return error;
	error = TWR_CU(cuGraphInstantiate, &device->graph, graph, 0);
	twr_cuda.cuGraphDestroy(graph);
	return error ? error : TWR_CU(cuGraphUpload, device->graph, stream);
}

static bool in_graph(const struct rank *rank)
{
	return rank->job->executor == IN_GRAPH ||
	       (rank->job->executor == MIXED && (rank->runs + rank->number) % 2);
}

static void *stream_for(const struct rank *rank, unsigned int index)
{
	if (rank->job->executor == MIXED && !in_graph(rank) && (index + rank->number) % 5 < 2)
		return TWR_HOST;
	return rank->device->streams[index / 2 % 2];
}

static int synchronize(const struct device *device)
{
	int error = TWR_CU(cuStreamSynchronize, device->streams[0]);

	return error ? error : TWR_CU(cuStreamSynchronize, device->streams[1]);
}

static int download(struct rank *rank, const struct batch *batch)
{
	struct device *device = rank->device;
	int error = synchronize(device);

	for (unsigned int i = 0; !error && i < batch->count; i++) {
		const struct call *call = &batch->calls[i];

		if (stream_for(rank, i) != TWR_HOST)
			error = TWR_CU(cuMemcpyDtoHAsync, rank->arena + call->start,
				       device->arena + call->start, call->end - call->start,
				       device->streams[0]);
	}
	return error ? error : synchronize(device);
}

int device_run(struct rank *rank, const struct batch *batch)
{
	struct device *device = rank->device;
	int error = TWR_CU(cuMemcpyHtoDAsync, device->arena, rank->arena,
			   batch->calls[batch->count - 1].end, device->streams[0]);

	if (!batch->runs)
		drop_graph(device);
	if (!error && in_graph(rank) && !device->graph)
		error = capture(rank, batch);
	error |= synchronize(device);
	meet(rank);
	if (!error && in_graph(rank))
		error = TWR_CU(cuGraphLaunch, device->graph, device->streams[0]);
	for (unsigned int i = 0; !in_graph(rank) && i < batch->count; i++)
		error |= call_on(rank, &batch->calls[i], stream_for(rank, i));
	error |= download(rank, batch);
	meet(rank);
	return error ? error : twr_comm_check(rank->comm);
}

#else

int device_open(struct rank *rank)
{
	(void)rank;
	return twr_cuda_enter();
}

int device_run(struct rank *rank, const struct batch *batch)
{
	(void)batch;
	return device_open(rank);
}

void device_close(struct rank *rank)
{
	(void)rank;
}

#endif
