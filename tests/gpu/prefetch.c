// SPDX-License-Identifier: MIT
/*
 * Prefetching in a made-up model. Rank 0 replays it on the GPU, and rank 1 answers each call from
 * the CPU, 16 us late. The times are printed, and only what does not depend on them is judged.
 */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/wait.h"
#include "bench/stats.h"
#include "collective/core/communicator.h"
#include "collective/cuda/launch.h"
#include "probes.h"
#include "team.h"

#define LAYERS 32
#define WEIGHT_BYTES ((size_t)48 << 20)
#define FLOATS 2560
#define READING_BLOCKS 1024
#define SAMPLES 101
#define MOST_REPLAYS 2000

#define EXPECT(condition) team_must(!(condition), #condition)

enum hints {
	LEARNT,
	GIVEN,
	FREED, /* which is harmful, for each fetch misses in the page tables */
	WILD, /* never mapped */
	KINDS,
};

static const char *const names[KINDS] = { "learnt", "given", "freed", "wild" };

static enum hints kind;
static uint64_t late_ns = 16000;
static CUfunction clock_kernel, read_kernel;
static char *weights, *freed;
static struct probe model;
static struct twr_comm *first_rank;
static atomic_bool ended;

static const void *hint_for(int layer)
{
	size_t offset = layer * WEIGHT_BYTES;

	if (kind == WILD)
		return (char *)((uintptr_t)4096 << layer * 51 / (LAYERS - 1));
	return (kind == GIVEN ? weights : freed) + offset;
}

static void expect_only_the_last_call_to_await_its_puts(CUgraph graph)
{
	CUgraphNode nodes[2 * LAYERS + 2];

	MUST(TWR_CU(cuGraphGetNodes, graph, nodes, &(size_t){ 2 * LAYERS + 2 }));
	for (int i = 0; i < LAYERS; i++) {
		CUDA_KERNEL_NODE_PARAMS call;

		MUST(TWR_CU(cuGraphKernelNodeGetParams, nodes[1 + 2 * i], &call));
		EXPECT(((struct twr_launch *)call.kernelParams[0])->followed == (i < LAYERS - 1));
	}
}

static CUgraphExec record(struct twr_comm *comm, bool fetches, void *stream)
{
	CUgraphExec ready = NULL;
	CUgraph graph = NULL;

	if (fetches && kind == LEARNT)
		twr_comm_learn_weights(comm);
	team_begin_graph(stream);
	team_launch(clock_kernel, 1, &model, stream);
	for (int i = 0; i < LAYERS; i++) {
		struct probe layer = model;

		layer.in = weights + i * WEIGHT_BYTES;
		layer.count = WEIGHT_BYTES / 16;
		if (fetches && kind != LEARNT)
			MUST(twr_comm_prefetch(comm, hint_for(i), WEIGHT_BYTES));
		MUST(twr_all_reduce(comm, model.in, model.out, FLOATS, TWR_F32, TWR_SUM, stream));
		team_launch(read_kernel, READING_BLOCKS, &layer, stream);
	}
	team_launch(clock_kernel, 1, &model, stream);
	MUST(TWR_CU(cuStreamEndCapture, stream, &graph));
	expect_only_the_last_call_to_await_its_puts(graph);
	twr_comm_captured(comm, graph);
	MUST(TWR_CU(cuGraphInstantiate, &ready, graph, 0));
	MUST(TWR_CU(cuGraphDestroy, graph));
	return ready;
}

static uint64_t replay(CUgraphExec graph, void *stream)
{
	float sums[FLOATS];
	struct tally tally;

	MUST(TWR_CU(cuMemsetD8Async, (CUdeviceptr)model.out, 0, sizeof(sums), stream));
	MUST(TWR_CU(cuGraphLaunch, graph, stream));
	team_copy_out(sums, model.out, sizeof(sums), stream);
	team_copy_out(&tally, model.tally, sizeof(tally), stream);
	for (int i = 0; i < FLOATS; i++)
		EXPECT(sums[i] == 3.0F * i);
	EXPECT(!tally.wrong);
	return tally.ns;
}

static void run_model(struct twr_comm *comm, const float *terms, void *stream)
{
	CUgraphExec plain = record(comm, false, stream), fetching = record(comm, true, stream);
	uint64_t samples[2][SAMPLES];
	struct twr_prefetch_state state;
	unsigned int replays = 0;
	double us[2];

	team_copy_in(model.in, terms, FLOATS * sizeof(float), stream);
	do {
		replay(fetching, stream);
		state = twr_comm_prefetch_state(comm);
		EXPECT(++replays < MOST_REPLAYS);
	} while (!state.trials);
	EXPECT(kind < FREED || !state.gain_ns);
	EXPECT(state.found == (kind == LEARNT ? LAYERS : 0));
	for (int i = 0; i < 2 * SAMPLES; i++)
		samples[i % 2][i / 2] = replay(i % 2 ? fetching : plain, stream);
	for (int i = 0; i < 2; i++)
		us[i] = (double)twr_percentile(samples[i], SAMPLES, 50) / 1e3 / LAYERS;
	printf("%-7s hints: %s after %u replays, reckoning %.2f us; a layer takes %.2f us, and %.2f with none\n",
	       names[kind], state.gain_ns ? "on" : "off", replays, state.gain_ns / 1e3, us[1],
	       us[0]);
	MUST(TWR_CU(cuGraphExecDestroy, plain));
	MUST(TWR_CU(cuGraphExecDestroy, fetching));
}

/* Rank 0 has begun a call once it has written the one before to its timeline. */
static void answer(struct twr_comm *comm, const float *terms)
{
	float sums[FLOATS];

	while (!ended) {
		uint32_t last = comm->counters.span.number;

		if (__atomic_load_n(&first_rank->timeline[last % TWR_TIMELINE_SPANS].number,
				    __ATOMIC_RELAXED) != last)
			continue;
		for (uint64_t since = twr_monotonic_ns(); twr_monotonic_ns() - since < late_ns;)
			;
		MUST(twr_all_reduce(comm, terms, sums, FLOATS, TWR_F32, TWR_SUM, TWR_HOST));
	}
}

static void run(struct team *team, struct twr_comm *comm, int rank, void *stream)
{
	float terms[FLOATS];

	for (int i = 0; i < FLOATS; i++)
		terms[i] = (float)(i * (rank + 1));
	if (rank == 0)
		first_rank = comm;
	MUST(twr_barrier(comm, TWR_HOST));
	team_meet(team);
	if (rank)
		return answer(comm, terms);
	run_model(comm, terms, stream);
	ended = true;
}

/* The argument is another lateness, in ns. */
int main(int argc, char **argv)
{
	if (argc > 1)
		late_ns = strtoull(argv[1], NULL, 10);
	clock_kernel = team_kernel("probe_clock");
	read_kernel = team_kernel("probe_read");
	weights = team_alloc(LAYERS * WEIGHT_BYTES);
	model.tally = (struct tally *)team_alloc(sizeof(struct tally));
	model.in = team_alloc(FLOATS * sizeof(float));
	model.out = team_alloc(FLOATS * sizeof(float));
	MUST(TWR_CU(cuMemsetD8Async, (CUdeviceptr)weights, 0, LAYERS * WEIGHT_BYTES, NULL));
	MUST(TWR_CU(cuMemsetD8Async, (CUdeviceptr)model.tally, 0, sizeof(struct tally), NULL));
	freed = team_alloc(LAYERS * WEIGHT_BYTES);
	MUST(TWR_CU(cuMemFree, (CUdeviceptr)freed));
	MUST(TWR_CU(cuCtxSynchronize));
	for (kind = 0; kind < KINDS; kind++) {
		ended = false;
		team_run((struct team){ .ranks = 2, .gpu = true, .run = run });
		fflush(stdout);
	}
	return 0;
}
