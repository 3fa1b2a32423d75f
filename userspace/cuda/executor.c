// SPDX-License-Identifier: MIT
#include "executor.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "collective/communicator.h"
#include "collective/sum.h"
#include "driver.h"
#include "launch.h"
#include "lib/error.h"
#include "shape.h"

/* What lanes are paced by: a 200G port, or the local backend with all ranks on one GPU's link. */
#define PORT_BYTES_PER_US 25000U
#define LOCAL_BYTES_PER_US 18000U

extern const unsigned long long twr_kernels_image[];

struct twr_gpu {
	CUcontext context;
	CUmodule module;
	CUfunction kernels[TWR_KERNELS][TWR_F32 + 1];
	unsigned int wire_bytes_per_us;
	CUdeviceptr state;
	CUstream copies; /* for the state */
	CUevent last; /* follows the last call made outside a graph */
	CUstream last_stream; /* only ever compared: its owner may have destroyed it */
	bool launched; /* @last has been recorded */
	bool captured; /* a graph may run a kernel at any time */
	bool host_behind, gpu_behind; /* in the lanes' steps */
	struct twr_launch launch; /* the fields that never change */
};

/* Our copies and waits belong to no graph, and must not spoil a capture that is under way. */
static int enter(const struct twr_gpu *gpu, CUstreamCaptureMode *mode)
{
	*mode = CU_STREAM_CAPTURE_MODE_RELAXED;
	twr_cuda.cuThreadExchangeStreamCaptureMode(mode);
	return TWR_CU(cuCtxPushCurrent, gpu->context);
}

static void leave(const struct twr_gpu *gpu, CUstreamCaptureMode *mode)
{
	CUcontext context = NULL;

	twr_cuda.cuCtxGetCurrent(&context);
	if (context == gpu->context)
		twr_cuda.cuCtxPopCurrent(&context);
	twr_cuda.cuThreadExchangeStreamCaptureMode(mode);
}

static int load_kernel(struct twr_gpu *gpu, enum twr_kernel kernel, enum twr_type type)
{
	CUfunction *function = &gpu->kernels[kernel][type];
	char name[64];
	int error;

	snprintf(name, sizeof(name), "twr_%s_%s", twr_kernel_names[kernel],
		 twr_type_info(type)->name);
	error = twr_cuda_kernel(gpu->module, name, function);
	if (error)
		return error;
	return TWR_CU(cuFuncSetAttribute, *function,
		      CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, TWR_MAX_SHARED_BYTES);
}

static int load_kernels(struct twr_gpu *gpu)
{
	int error = TWR_CU(cuModuleLoadData, &gpu->module, twr_kernels_image);

	for (int kernel = 0; kernel < TWR_KERNELS; kernel++)
		for (int type = TWR_BF16; !error && type <= TWR_F32; type++)
			error = load_kernel(gpu, kernel, type);
	return error;
}

static int upload_state(struct twr_comm *comm)
{
	struct twr_gpu *gpu = comm->gpu;
	struct twr_gpu_state state = { .failed = twr_comm_check(comm) != 0,
				       .released = comm->counters.steps[0] };
	int error;

	memcpy(state.steps, comm->counters.steps, sizeof(state.steps));
	error = TWR_CU(cuMemcpyHtoDAsync, gpu->state, &state, sizeof(state), gpu->copies);
	if (!error)
		error = TWR_CU(cuStreamSynchronize, gpu->copies);
	gpu->gpu_behind = error != 0;
	return error;
}

static int download_state(struct twr_comm *comm, struct twr_gpu_state *state)
{
	struct twr_gpu *gpu = comm->gpu;
	int error = gpu->launched ? TWR_CU(cuEventSynchronize, gpu->last) : 0;

	if (!error)
		error = TWR_CU(cuMemcpyDtoHAsync, state, gpu->state, sizeof(*state), gpu->copies);
	return error ? error : TWR_CU(cuStreamSynchronize, gpu->copies);
}

int twr_gpu_create(struct twr_comm *comm)
{
	struct twr_gpu *gpu = calloc(1, sizeof(*gpu));
	int error;

	if (!gpu)
		return twr_fail(-ENOMEM, "no memory for a communicator");
	comm->gpu = gpu;
	error = TWR_CU(cuCtxGetCurrent, &gpu->context);
	if (!error)
		error = load_kernels(gpu);
	if (!error)
		error = TWR_CU(cuMemAlloc, &gpu->state, sizeof(struct twr_gpu_state));
	if (!error)
		error = TWR_CU(cuStreamCreate, &gpu->copies, CU_STREAM_NON_BLOCKING);
	if (!error)
		error = TWR_CU(cuEventCreate, &gpu->last, CU_EVENT_DISABLE_TIMING);
	if (!error)
		error = upload_state(comm);
	if (error)
		return twr_fail(error, "%s; TWR_COMM_HOST_ONLY does without the GPU",
				twr_last_error());
	gpu->wire_bytes_per_us =
		strcmp(twr_comm_backend(comm), "local") ? PORT_BYTES_PER_US : LOCAL_BYTES_PER_US;
	gpu->launch.state = (struct twr_gpu_state *)gpu->state;
	gpu->launch.send = comm->send.gpu_address;
	gpu->launch.receive = comm->receive.gpu_address;
	gpu->launch.timeout_ms = comm->timeout_ms;
	return twr_ring_query(comm->ring, NULL, &gpu->launch.ring);
}

void twr_gpu_finish(struct twr_comm *comm)
{
	struct twr_gpu *gpu = comm->gpu;
	CUstreamCaptureMode mode;

	if (!enter(gpu, &mode) && gpu->launched)
		twr_cuda.cuEventSynchronize(gpu->last);
	leave(gpu, &mode);
}

void twr_gpu_destroy(struct twr_comm *comm)
{
	struct twr_gpu *gpu = comm->gpu;
	CUstreamCaptureMode mode;

	if (!enter(gpu, &mode)) {
		if (gpu->last)
			twr_cuda.cuEventDestroy(gpu->last);
		if (gpu->copies)
			twr_cuda.cuStreamDestroy(gpu->copies);
		if (gpu->state)
			twr_cuda.cuMemFree(gpu->state);
		if (gpu->module)
			twr_cuda.cuModuleUnload(gpu->module);
	}
	leave(gpu, &mode);
	free(gpu);
	comm->gpu = NULL;
}

static int launch(struct twr_comm *comm, const struct twr_work *work, CUstream stream)
{
	const struct twr_gpu *gpu = comm->gpu;
	bool aligned = ((uintptr_t)work->in | (uintptr_t)work->out) % TWR_GPU_VECTOR == 0;
	unsigned int ranks = comm->wire.layout.ranks;
	struct twr_shape shape = twr_shape_of(TWR_CALL_COLLECTIVE(work->call), &work->plan, ranks,
					      comm->staged_blocks, aligned);
	struct twr_launch argument = gpu->launch;
	void *arguments[] = { &argument };

	argument.in = work->in;
	argument.out = work->out;
	argument.call = work->call;
	argument.plan = work->plan;
	argument.wire = comm->wire;
	argument.slice = shape.slice;
	argument.span = shape.span;
	argument.pace_ns = shape.paced_bytes * 1000 / gpu->wire_bytes_per_us;
	return TWR_CU(cuLaunchKernel, gpu->kernels[shape.kernel][TWR_CALL_TYPE(work->call)],
		      shape.blocks, 1, 1, shape.threads, 1, 1, ranks * shape.span, stream,
		      arguments, NULL);
}

/* Calls outside graphs run in the order in which they were made, whatever their streams. */
static int launch_in_order(struct twr_comm *comm, const struct twr_work *work, CUstream stream)
{
	struct twr_gpu *gpu = comm->gpu;
	CUstreamCaptureStatus capture;
	int error = TWR_CU(cuStreamIsCapturing, stream, &capture);

	if (!error && gpu->gpu_behind)
		error = upload_state(comm);
	if (error)
		return error;
	gpu->host_behind = true;
	if (capture != CU_STREAM_CAPTURE_STATUS_NONE) {
		gpu->captured = true;
		return launch(comm, work, stream);
	}
	/* The per-thread default stream has one handle for many streams. */
	if (gpu->launched && (stream != gpu->last_stream || stream == CU_STREAM_PER_THREAD))
		error = TWR_CU(cuStreamWaitEvent, stream, gpu->last, 0);
	if (!error)
		error = launch(comm, work, stream);
	if (error)
		return error;
	gpu->launched = true;
	gpu->last_stream = stream;
	return TWR_CU(cuEventRecord, gpu->last, stream);
}

int twr_gpu_joined(struct twr_comm *comm)
{
	CUstreamCaptureMode mode;
	int error = enter(comm->gpu, &mode);

	if (!error)
		error = upload_state(comm);
	leave(comm->gpu, &mode);
	return error;
}

static int fail_no_kernel(void)
{
	return twr_fail(-EOPNOTSUPP, "the GPU has no kernel for this call; pass TWR_HOST");
}

static bool has_kernel(const struct twr_work *work)
{
	unsigned int collective = TWR_CALL_COLLECTIVE(work->call);

	return collective <= TWR_COLLECTIVE_ALL_GATHER && TWR_CALL_TYPE(work->call) <= TWR_F32 &&
	       TWR_CALL_REDUCTION(work->call) <= TWR_SUM && work->plan.algo <= TWR_ALGO_STAGED &&
	       !work->schedule->floods;
}

int twr_gpu_flow(struct twr_comm *comm, const struct twr_flows *flows, void *stream)
{
	(void)comm;
	(void)flows;
	(void)stream;
	return fail_no_kernel();
}

uint64_t *twr_gpu_rows(struct twr_comm *comm)
{
	(void)comm;
	return NULL;
}

int twr_gpu_run(struct twr_comm *comm, const struct twr_work *work, void *stream)
{
	struct twr_gpu *gpu = comm->gpu;
	CUstreamCaptureMode mode;
	int error;

	if (!has_kernel(work))
		return fail_no_kernel();
	error = enter(gpu, &mode);
	if (!error)
		error = (comm->caller_orders ? launch : launch_in_order)(comm, work, stream);
	leave(gpu, &mode);
	return error ? error : twr_comm_check(comm);
}

void twr_gpu_lend_lanes(struct twr_comm *comm)
{
	struct twr_gpu *gpu = comm->gpu;
	uint32_t rank = comm->wire.rank;
	struct twr_failure overlap = { .reason = twr_reason(TWR_CAUSE_OVERLAP, rank, rank, 0) };
	struct twr_gpu_state state;
	CUstreamCaptureMode mode;
	int error;

	if (!gpu->host_behind)
		return;
	error = enter(gpu, &mode);
	if (!error)
		error = download_state(comm, &state);
	leave(gpu, &mode);
	if (error) {
		twr_comm_fail_locally(comm, error);
		return;
	}
	gpu->host_behind = gpu->captured;
	memcpy(comm->counters.steps, state.steps, sizeof(comm->counters.steps));
	for (unsigned int lane = 0; lane < TWR_MAX_LANES; lane++)
		if (state.busy[lane] && !twr_comm_check(comm))
			twr_comm_fail(comm, &overlap);
}

/* Without a graph, the GPU's copy can wait for the next call on a stream. */
void twr_gpu_return_lanes(struct twr_comm *comm)
{
	struct twr_gpu *gpu = comm->gpu;
	CUstreamCaptureMode mode;
	int error;

	gpu->gpu_behind = true;
	if (!gpu->captured)
		return;
	error = enter(gpu, &mode);
	if (!error)
		error = upload_state(comm);
	leave(gpu, &mode);
	if (error)
		twr_comm_fail_locally(comm, error);
}
