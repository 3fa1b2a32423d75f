// SPDX-License-Identifier: MIT
/* The device header, and mistakes that only a GPU can make. Exits with 77 if there is no GPU. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "echo.h"
#include "gpu/driver.h"
#include "gpu/memory.h"

#define PATIENCE_MS 20000

#define expect(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define expect_ok(call) expect((call) == 0)
#define expect_refused(call, error, words) \
	expect((call) == -(error) && strstr(twr_last_error(), words))

extern const unsigned long long echo_image[];

static const struct twr_comm_options options = { .size = sizeof(options),
						 .backend = TWR_BACKEND_LOCAL,
						 .timeout_ms = PATIENCE_MS };
static char job[32];
static CUfunction echo;
static CUstream streams[2];

struct end {
	struct twr_domain *domain;
	struct twr_region *region;
	struct twr_channel *channel;
	struct echo_memory *memory;
	struct echo_end argument;
};

static _Noreturn void fail(int line, const char *condition)
{
	fprintf(stderr, "line %d: not true: %s\nlast error: %s\n", line, condition,
		twr_last_error());
	_exit(1);
}

static void open_end(struct end *end, unsigned int side)
{
	struct twr_region_info region = { .size = sizeof(region) };
	struct twr_channel_info channel = { .size = sizeof(channel) };
	struct twr_ring *ring;

	expect_ok(twr_domain_open(&end->domain, TWR_BACKEND_LOCAL));
	expect_ok(twr_ring_create(end->domain, &ring, 1, 4, TWR_RING_GPU));
	expect_ok(twr_region_alloc(end->domain, &end->region, sizeof(*end->memory),
				   TWR_REGION_GPU | TWR_REGION_REMOTE));
	expect_ok(twr_channel_open(ring, &end->channel, "here", (const uint8_t *)job, NULL));
	expect_ok(twr_region_query(end->region, &region));
	expect_ok(twr_channel_query(end->channel, &channel));
	end->memory = region.address;
	end->argument = (struct echo_end){ .memory = region.gpu_address,
					   .side = side,
					   .channel = channel.handle,
					   .region = region.handle,
					   .status_index = channel.status_index };
	expect_ok(twr_ring_query(ring, NULL, &end->argument.ring));
}

static void open_ends(struct end *ends)
{
	for (unsigned int side = 0; side < 2; side++)
		open_end(&ends[side], side);
	for (unsigned int side = 0; side < 2; side++) {
		expect_ok(twr_channel_connect(ends[side].channel, PATIENCE_MS));
		expect_ok(twr_channel_export(ends[side].channel, 0, ends[side].region));
	}
}

static void launch(struct end *end, uint32_t rounds, uint32_t timeout_ms)
{
	void *arguments[] = { &end->argument };

	end->argument.rounds = rounds;
	end->argument.timeout_ms = timeout_ms;
	expect_ok(TWR_CU(cuLaunchKernel, echo, 1, 1, 1, ECHO_THREADS, 1, 1, 0,
			 streams[end->argument.side], arguments, NULL));
}

static void finish(struct end *ends, int result, uint32_t right_rounds)
{
	expect_ok(twr_cuda.cuCtxSynchronize());
	expect(ends[0].memory->result == result);
	expect(ends[0].memory->right_rounds == right_rounds);
	for (unsigned int side = 0; side < 2; side++)
		expect_ok(twr_domain_close(ends[side].domain));
}

static void kernels_put_and_wait(void)
{
	struct end ends[2];

	open_ends(ends);
	launch(&ends[0], 1000, PATIENCE_MS);
	launch(&ends[1], 1000, PATIENCE_MS);
	finish(ends, 0, 1000);
}

static void a_wait_is_bounded(void)
{
	struct end ends[2];

	open_ends(ends);
	launch(&ends[0], 1, 50);
	finish(ends, -ETIMEDOUT, 0);
}

static void a_wait_sees_its_channel_end(void)
{
	struct end ends[2];

	open_ends(ends);
	launch(&ends[0], 10, PATIENCE_MS);
	launch(&ends[1], 3, PATIENCE_MS);
	expect_ok(TWR_CU(cuStreamSynchronize, streams[1]));
	expect_ok(twr_channel_close(ends[1].channel));
	finish(ends, -EPIPE, 3);
}

static void device_memory_is_refused_by_name(void)
{
	struct twr_domain *domain;
	struct twr_region *region;
	struct twr_comm *comm;
	CUdeviceptr memory;
	float host = 0;

	expect_ok(TWR_CU(cuMemAlloc, &memory, 4096));
	expect_ok(twr_domain_open(&domain, TWR_BACKEND_LOCAL));
	expect_refused(twr_region_add(domain, &region, (void *)memory, 4096, 0), EFAULT,
		       "cudaMalloc");
	expect_ok(twr_domain_close(domain));
	expect_ok(twr_comm_create(&comm, job, 0, 1, &options));
	expect_refused(twr_all_reduce(comm, (void *)memory, &host, 1, TWR_F32, TWR_SUM, TWR_HOST),
		       EINVAL, "in is device memory (cudaMalloc)");
	expect_refused(twr_all_reduce(comm, &host, (void *)memory, 1, TWR_F32, TWR_SUM, TWR_HOST),
		       EINVAL, "out is device memory (cudaMalloc)");
	expect_refused(twr_all_reduce(comm, &host, (void *)memory, 1, TWR_F32, TWR_SUM, streams[0]),
		       EINVAL, "is ordinary host memory");
	expect_ok(twr_comm_destroy(comm));
}

static void *create_second_rank(void *comm)
{
	expect_ok(twr_comm_create(comm, job, 1, 2, &options));
	return NULL;
}

/* Rank 1 never calls, so rank 0's first graph is still waiting when its second starts. */
static void unordered_graphs_are_named(void)
{
	struct twr_comm *comms[2];
	CUgraphExec graphs[2];
	pthread_t thread;

	expect_ok(pthread_create(&thread, NULL, create_second_rank, &comms[1]));
	expect_ok(twr_comm_create(&comms[0], job, 0, 2, &options));
	pthread_join(thread, NULL);
	for (int i = 0; i < 2; i++) {
		CUgraph graph;

		expect_ok(TWR_CU(cuStreamBeginCapture, streams[i], CU_STREAM_CAPTURE_MODE_GLOBAL));
		expect_ok(twr_all_reduce(comms[0], NULL, NULL, 0, TWR_F32, TWR_SUM, streams[i]));
		expect_ok(TWR_CU(cuStreamEndCapture, streams[i], &graph));
		expect_ok(TWR_CU(cuGraphInstantiate, &graphs[i], graph, 0));
		expect_ok(TWR_CU(cuGraphUpload, graphs[i], streams[i]));
	}
	for (int i = 0; i < 2; i++)
		expect_ok(TWR_CU(cuGraphLaunch, graphs[i], streams[i]));
	expect_ok(twr_cuda.cuCtxSynchronize());
	expect_refused(twr_comm_check(comms[0]), EBUSY, "two calls on one communicator at once");
	for (int i = 0; i < 2; i++)
		expect_ok(twr_comm_destroy(comms[i]));
}

int main(int argc, char **argv)
{
	static void (*const tests[])(void) = {
		kernels_put_and_wait,	     a_wait_is_bounded,
		a_wait_sees_its_channel_end, device_memory_is_refused_by_name,
		unordered_graphs_are_named,
	};
	CUmodule module;

	if (twr_cuda_enter()) {
		puts(twr_last_error());
		return 77;
	}
	if (argc > 1 && !strcmp(argv[1], "--probe"))
		return 0;
	expect_ok(TWR_CU(cuModuleLoadData, &module, echo_image));
	expect_ok(twr_cuda_kernel(module, "echo", &echo));
	for (int i = 0; i < 2; i++)
		expect_ok(TWR_CU(cuStreamCreate, &streams[i], CU_STREAM_NON_BLOCKING));
	for (size_t i = 0; i < sizeof(tests) / sizeof(tests[0]); i++) {
		snprintf(job, sizeof(job), "%zu-%d-device", i, getpid());
		tests[i]();
	}
	return 0;
}
