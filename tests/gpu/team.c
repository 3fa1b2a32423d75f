// SPDX-License-Identifier: MIT
#include "team.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "gpu/memory.h"
#include "probes.h"

#define TIMEOUT_MS 30000

struct member {
	struct team *team;
	int rank;
	pthread_t thread;
};

void team_must(int error, const char *call)
{
	if (!error)
		return;
	fprintf(stderr, "%s: %s\n", call, twr_last_error());
	_exit(1);
}

void team_meet(struct team *team)
{
	pthread_barrier_wait(&team->barrier);
}

#ifdef TWR_HAVE_CUDA

/* A launch that finds its queue full waits, and may keep the other ranks from launching. */
#define QUEUED_REPLAYS 8

extern const unsigned long long twr_probes_image[];

static void *open_stream(void)
{
	CUstream stream = NULL;

	MUST(TWR_CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING));
	return stream;
}

static void close_stream(void *stream)
{
	MUST(TWR_CU(cuStreamDestroy, stream));
}

char *team_alloc(size_t bytes)
{
	CUdeviceptr memory = 0;

	MUST(TWR_CU(cuMemAlloc, &memory, bytes));
	return (char *)memory;
}

void team_copy_in(void *to, const void *from, size_t bytes, void *stream)
{
	MUST(TWR_CU(cuMemcpyHtoDAsync, (CUdeviceptr)to, from, bytes, stream));
	MUST(TWR_CU(cuStreamSynchronize, stream));
}

void team_copy_out(void *to, const void *from, size_t bytes, void *stream)
{
	MUST(TWR_CU(cuMemcpyDtoHAsync, to, (CUdeviceptr)from, bytes, stream));
	MUST(TWR_CU(cuStreamSynchronize, stream));
}

void team_launch(CUfunction kernel, unsigned int blocks, void *argument, void *stream)
{
	MUST(TWR_CU(cuLaunchKernel, kernel, blocks, 1, 1, PROBE_THREADS, 1, 1, 0, stream, &argument,
		    NULL));
}

CUfunction team_kernel(const char *name)
{
	static CUmodule module;
	CUfunction kernel = NULL;

	MUST(twr_cuda_enter());
	if (!module)
		MUST(TWR_CU(cuModuleLoadData, &module, twr_probes_image));
	MUST(twr_cuda_kernel(module, name, &kernel));
	return kernel;
}

void team_begin_graph(void *stream)
{
	MUST(TWR_CU(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
}

CUgraphExec team_end_graph(void *stream)
{
	CUgraphExec ready = NULL;
	CUgraph graph = NULL;

	MUST(TWR_CU(cuStreamEndCapture, stream, &graph));
	MUST(TWR_CU(cuGraphInstantiate, &ready, graph, 0));
	MUST(TWR_CU(cuGraphDestroy, graph));
	MUST(TWR_CU(cuGraphUpload, ready, stream));
	MUST(TWR_CU(cuStreamSynchronize, stream));
	return ready;
}

void team_replay(struct team *team, struct twr_comm *comm, CUgraphExec graph, unsigned int count,
		 void *stream)
{
	team_meet(team);
	while (count--) {
		MUST(TWR_CU(cuGraphLaunch, graph, stream));
		if (count % QUEUED_REPLAYS)
			continue;
		MUST(TWR_CU(cuStreamSynchronize, stream));
		MUST(twr_comm_check(comm));
	}
	team_meet(team);
}

#else

static void *open_stream(void)
{
	MUST(twr_cuda_enter());
	return NULL;
}

static void close_stream(void *stream)
{
	(void)stream;
}

#endif

/* The cables do not run in rank order, where the ranks' number allows that. */
static void cable(const struct team *team, uint16_t *near)
{
	uint8_t order[TWR_MAX_RANKS];

	for (int i = 0; i < team->ranks; i++)
		order[i] = i < 2 && team->ranks > 1 ? !i : i;
	twr_topology_cable(near, team->cabling, order, team->ranks);
}

static void *run_member(void *argument)
{
	struct member *member = argument;
	struct team *team = member->team;
	struct twr_comm_options options = {
		.size = sizeof(options),
		.flags = team->gpu ? 0 : TWR_COMM_HOST_ONLY,
		.backend = TWR_BACKEND_LOCAL,
		.timeout_ms = TIMEOUT_MS,
		.algo = team->algo,
	};
	uint16_t near[TWR_MAX_RANKS];
	void *stream = TWR_HOST;
	struct twr_comm *comm;
	char job[32];

	snprintf(job, sizeof(job), "team-%d", getpid());
	cable(team, near);
	MUST(twr_comm_prepare(&comm, member->rank, team->ranks, &options));
	twr_comm_assume(comm, near);
	MUST(twr_comm_join(comm, job, NULL, TIMEOUT_MS));
	if (team->gpu)
		stream = open_stream();
	team->run(team, comm, member->rank, stream);
	team_meet(team);
	if (team->gpu)
		close_stream(stream);
	twr_comm_destroy(comm);
	return NULL;
}

void team_run(struct team team)
{
	struct member members[TWR_MAX_RANKS];
	int ranks = team.ranks;

	pthread_barrier_init(&team.barrier, NULL, ranks);
	for (int rank = 0; rank < ranks; rank++) {
		members[rank] = (struct member){ .team = &team, .rank = rank };
		if (pthread_create(&members[rank].thread, NULL, run_member, &members[rank]))
			abort();
	}
	for (int rank = 0; rank < ranks; rank++)
		pthread_join(members[rank].thread, NULL);
	pthread_barrier_destroy(&team.barrier);
}
