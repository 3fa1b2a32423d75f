// SPDX-License-Identifier: MIT
/* A rig in device memory. A sample is one replay of a CUDA graph, timed by the GPU's own clock. */
#include <errno.h>
#include <stdlib.h>

#include "base/error.h"
#include "bench/kernels.h"
#include "bench/rig.h"
#include "gpu/driver.h"
#include "gpu/memory.h"

/* Enough threads to fill the memory bus, and room for a second rank's beside them. */
#define BLOCKS_PER_MULTIPROCESSOR 3

extern const unsigned long long twr_bench_image[];

enum kernel {
	FILL,
	WORK,
	START,
	STOP,
	CHECK,
	REPORT,
	KERNELS
};

static const char *const kernel_names[KERNELS] = {
	[FILL] = "twr_bench_fill", [WORK] = "twr_bench_work",	[START] = "twr_bench_start",
	[STOP] = "twr_bench_stop", [CHECK] = "twr_bench_check", [REPORT] = "twr_bench_report",
};

struct gpu_rig {
	CUmodule module;
	CUfunction kernels[KERNELS];
	CUgraphExec graph;
	CUevent replayed; /* a rank sleeps on it, which leaves its core to the wire */
	CUdeviceptr memory;
	unsigned int blocks; /* that fill the GPU */
	struct twr_tally *report;
	struct twr_bench_args args;
};

static int open_device(struct twr_rig *rig, struct gpu_rig *gpu)
{
	CUdevice device = 0;
	CUstream stream = NULL;
	int multiprocessors = 0;
	int error = twr_cuda_enter();

	if (!error)
		error = TWR_CU(cuCtxGetDevice, &device);
	if (!error)
		error = TWR_CU(cuDeviceGetName, rig->name, sizeof(rig->name), device);
	if (!error)
		error = TWR_CU(cuDeviceGetAttribute, &multiprocessors,
			       CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
	if (!error)
		error = TWR_CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
	rig->stream = stream;
	if (!error)
		error = TWR_CU(cuEventCreate, &gpu->replayed,
			       CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING);
	gpu->blocks = (unsigned int)multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
	if (!error)
		error = TWR_CU(cuModuleLoadData, &gpu->module, twr_bench_image);
	for (int i = 0; !error && i < KERNELS; i++)
		error = twr_cuda_kernel(gpu->module, kernel_names[i], &gpu->kernels[i]);
	return error;
}

static int open_memory(struct twr_rig *rig, struct gpu_rig *gpu)
{
	size_t data_bytes = 2 * rig->buffer_bytes + rig->weight_bytes;
	size_t fill_at = data_bytes + sizeof(struct twr_tally);
	size_t fill_bytes = rig->batch.fill_count * sizeof(*rig->fill);
	void *report = NULL, *mapped = NULL;
	int error = TWR_CU(cuMemAlloc, &gpu->memory, fill_at + fill_bytes);

	if (!error)
		error = twr_cuda_host_alloc(&report, &mapped, sizeof(struct twr_tally));
	if (error)
		return error;
	rig->batch.in = (char *)gpu->memory;
	rig->batch.out = rig->batch.in + rig->buffer_bytes;
	rig->weights = rig->batch.out + rig->buffer_bytes;
	gpu->report = report;
	gpu->args.report = mapped;
	gpu->args.tally = (struct twr_tally *)(gpu->memory + data_bytes);
	gpu->args.work_bytes = rig->ops->work_bytes;
	error = TWR_CU(cuMemsetD8Async, gpu->memory, 0x5a, data_bytes, rig->stream);
	if (!error)
		error = TWR_CU(cuMemsetD8Async, gpu->memory + data_bytes, 0,
			       sizeof(struct twr_tally), rig->stream);
	if (!error && rig->fill) {
		rig->batch.fill = (const uint16_t *)(gpu->memory + fill_at);
		error = TWR_CU(cuMemcpyHtoDAsync, gpu->memory + fill_at, rig->fill, fill_bytes,
			       rig->stream);
	}
	return error ? error : TWR_CU(cuStreamSynchronize, rig->stream);
}

static int gpu_open(struct twr_rig *rig)
{
	int error;

	rig->state = calloc(1, sizeof(struct gpu_rig));
	if (!rig->state)
		return twr_fail(-ENOMEM, "out of memory");
	error = open_device(rig, rig->state);
	return error ? error : open_memory(rig, rig->state);
}

static void drop_graph(struct gpu_rig *gpu)
{
	if (gpu->graph)
		twr_cuda.cuGraphExecDestroy(gpu->graph);
	gpu->graph = NULL;
}

static void gpu_close(struct twr_rig *rig)
{
	struct gpu_rig *gpu = rig->state;

	if (!gpu)
		return;
	drop_graph(gpu);
	if (gpu->replayed)
		twr_cuda.cuEventDestroy(gpu->replayed);
	if (gpu->report)
		twr_cuda_host_free(gpu->report);
	if (gpu->memory)
		twr_cuda.cuMemFree(gpu->memory);
	if (gpu->module)
		twr_cuda.cuModuleUnload(gpu->module);
	if (rig->stream)
		twr_cuda.cuStreamDestroy(rig->stream);
	free(gpu);
}

static int launch(struct twr_rig *rig, enum kernel kernel, unsigned int blocks, unsigned int rows)
{
	struct gpu_rig *gpu = rig->state;
	void *arguments[] = { &gpu->args };

	return TWR_CU(cuLaunchKernel, gpu->kernels[kernel], blocks, rows, 1, TWR_BENCH_THREADS, 1,
		      1, 0, rig->stream, arguments, NULL);
}

static int launch_on_batch(struct twr_rig *rig, enum kernel kernel)
{
	const struct gpu_rig *gpu = rig->state;

	return launch(rig, kernel, gpu->blocks / rig->batch.calls + 1, rig->batch.calls);
}

static int gpu_fill(struct twr_rig *rig)
{
	return launch_on_batch(rig, FILL);
}

static int gpu_start(struct twr_rig *rig)
{
	return launch(rig, START, 1, 1);
}

static int gpu_work(struct twr_rig *rig, unsigned int call, const char *weights)
{
	struct gpu_rig *gpu = rig->state;

	gpu->args.call = call;
	gpu->args.weights = weights;
	return launch(rig, WORK, gpu->blocks, 1);
}

static int gpu_stop(struct twr_rig *rig)
{
	return launch(rig, STOP, 1, 1);
}

static int gpu_check(struct twr_rig *rig)
{
	return launch_on_batch(rig, CHECK);
}

static int capture(struct twr_rig *rig, CUgraph *graph)
{
	int error = TWR_CU(cuStreamBeginCapture, rig->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
	CUresult ended;

	if (error)
		return error;
	error = twr_rig_play(rig);
	if (!error)
		error = launch(rig, REPORT, 1, 1);
	ended = twr_cuda.cuStreamEndCapture(rig->stream, graph);
	return error ? error : twr_cuda_result(ended, "cuStreamEndCapture");
}

/* The upload is done here because a first launch would do it while another rank's kernel spins. */
static int gpu_prepare(struct twr_rig *rig)
{
	struct gpu_rig *gpu = rig->state;
	CUgraph graph = NULL;
	int error;

	drop_graph(gpu);
	gpu->args.batch = rig->batch;
	error = capture(rig, &graph);
	if (!error)
		error = TWR_CU(cuGraphInstantiate, &gpu->graph, graph, 0);
	if (graph)
		twr_cuda.cuGraphDestroy(graph);
	if (!error)
		error = TWR_CU(cuGraphUpload, gpu->graph, rig->stream);
	return error ? error : TWR_CU(cuStreamSynchronize, rig->stream);
}

static int gpu_sample(void *context, struct twr_sample *sample)
{
	struct twr_rig *rig = context;
	struct gpu_rig *gpu = rig->state;
	int error = TWR_CU(cuGraphLaunch, gpu->graph, rig->stream);

	if (!error)
		error = TWR_CU(cuEventRecord, gpu->replayed, rig->stream);
	if (!error)
		error = TWR_CU(cuEventSynchronize, gpu->replayed);
	sample->ns = gpu->report->ns;
	sample->wrong = gpu->report->wrong;
	return error ? error : twr_comm_check(rig->comm);
}

const struct twr_rig_ops twr_gpu_rig = {
	.device = "gpu",
	.budget_ns = 1000 * TWR_NS_PER_MS,
	.max_calls = 32,
	.work_bytes = 32U << 20,
	.weight_bytes = 256U << 20,
	.open = gpu_open,
	.close = gpu_close,
	.prepare = gpu_prepare,
	.sample = gpu_sample,
	.fill = gpu_fill,
	.start = gpu_start,
	.work = gpu_work,
	.stop = gpu_stop,
	.check = gpu_check,
};
