// SPDX-License-Identifier: MIT
#include "executor.h"

#include <errno.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/wait.h"
#include "gpu/memory.h"
#include "graph.h"
#include "prefetcher.h"

/* All of the executor's device memory. */
struct memory {
	struct twr_gpu_state state;
	uint64_t rows[TWR_MAX_RANKS * TWR_MAX_RANKS];
	struct twr_schedule schedules[];
};

struct twr_gpu {
	CUcontext context;
	struct twr_kernels kernels;
	CUdeviceptr state; /* a struct memory */
	CUstream copies; /* for the state */
	CUevent last; /* follows the last call made outside a graph */
	CUstream last_stream; /* only ever compared: its owner may have destroyed it */
	bool launched; /* @last has been recorded */
	bool captured; /* a graph may run a kernel at any time */
	bool told; /* of the communicator's failure */
	bool host_behind, gpu_behind; /* in the counters */
	struct twr_prefetcher prefetcher;
	struct twr_captured_call last_captured;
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

static int upload_state(struct twr_comm *comm)
{
	struct twr_gpu *gpu = comm->gpu;
	struct twr_gpu_state state = { .failed = twr_comm_check(comm) != 0,
				       .released = comm->counters.steps[0],
				       .counters = comm->counters };
	int error = TWR_CU(cuMemcpyHtoDAsync, gpu->state, &state, sizeof(state), gpu->copies);

	if (!error)
		error = TWR_CU(cuStreamSynchronize, gpu->copies);
	gpu->gpu_behind = error != 0;
	return error;
}

/* A failure that a kernel found is in the state already, and nothing may wait for that kernel. */
static int tell_failure(struct twr_comm *comm)
{
	const struct twr_failure *from_gpu = comm->send.address;
	struct twr_gpu *gpu = comm->gpu;
	int error;

	gpu->told = true;
	if (__atomic_load_n(&from_gpu->reason, __ATOMIC_RELAXED))
		return 0;
	error = TWR_CU(cuMemcpyHtoDAsync, gpu->state + offsetof(struct twr_gpu_state, failed),
		       &(uint32_t){ 1 }, sizeof(uint32_t), gpu->copies);
	return error ? error : TWR_CU(cuStreamSynchronize, gpu->copies);
}

/* The last call's kernel may be waiting for a rank that is late, and a failure ends that. */
static int await_last_call(struct twr_comm *comm)
{
	struct twr_backoff backoff = { .timeout_ms = -1 };
	struct twr_gpu *gpu = comm->gpu;

	if (!gpu->launched)
		return 0;
	while (comm->interrupted && twr_cuda.cuEventQuery(gpu->last) == CUDA_ERROR_NOT_READY) {
		if (!twr_backoff_pause(&backoff)) {
			twr_comm_fail_locally(comm, twr_unless_interrupted(0));
			break;
		}
	}
	return TWR_CU(cuEventSynchronize, gpu->last);
}

static int download_state(struct twr_comm *comm, struct twr_gpu_state *state)
{
	struct twr_gpu *gpu = comm->gpu;
	int error = await_last_call(comm);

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
		error = twr_kernels_load(&gpu->kernels);
	if (!error)
		error = TWR_CU(cuMemAlloc, &gpu->state,
			       sizeof(struct memory) + twr_most_schedules(comm->wire.layout.ranks) *
							       sizeof(struct twr_schedule));
	if (!error)
		error = TWR_CU(cuStreamCreate, &gpu->copies, CU_STREAM_NON_BLOCKING);
	if (!error)
		error = TWR_CU(cuEventCreate, &gpu->last, CU_EVENT_DISABLE_TIMING);
	if (!error)
		error = twr_cuda_host_register(comm->timeline, (void **)&gpu->kernels.port.timeline,
					       TWR_TIMELINE_BYTES);
	if (!error)
		error = twr_prefetcher_open(&gpu->prefetcher, &gpu->kernels, gpu->copies);
	if (!error)
		error = upload_state(comm);
	if (error)
		return twr_fail(error, "%s; TWR_COMM_HOST_ONLY does without the GPU",
				twr_last_error());
	return 0;
}

int twr_gpu_joined(struct twr_comm *comm)
{
	struct twr_gpu *gpu = comm->gpu;
	CUdeviceptr schedules = gpu->state + offsetof(struct memory, schedules);
	const struct twr_planner *planner = comm->planner;
	CUstreamCaptureMode mode;
	int error = enter(gpu, &mode);

	gpu->kernels.schedules = (const struct twr_schedule *)schedules;
	if (!error)
		error = twr_kernels_attach(&gpu->kernels, comm, (struct twr_gpu_state *)gpu->state);
	if (!error)
		error = TWR_CU(cuMemcpyHtoDAsync, schedules, planner->schedules,
			       planner->schedule_count * sizeof(struct twr_schedule), gpu->copies);
	if (!error)
		error = upload_state(comm);
	leave(gpu, &mode);
	return error;
}

void twr_gpu_finish(struct twr_comm *comm)
{
	struct twr_gpu *gpu = comm->gpu;
	CUstreamCaptureMode mode;

	if (!enter(gpu, &mode))
		await_last_call(comm);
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
		if (gpu->kernels.port.timeline)
			twr_cuda_host_unregister(comm->timeline);
		twr_prefetcher_close(&gpu->prefetcher);
		twr_kernels_unload(&gpu->kernels);
	}
	leave(gpu, &mode);
	free(gpu);
	comm->gpu = NULL;
}

/* Calls outside graphs run in the order in which they were made, whatever their streams. */
static int launch_in_order(struct twr_comm *comm, twr_launch_fn *launch, const void *what,
			   CUstream stream)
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
		return launch(&gpu->kernels, comm, what, stream);
	}
	/* The per-thread default stream has one handle for many streams. */
	if (gpu->launched && (stream != gpu->last_stream || stream == CU_STREAM_PER_THREAD))
		error = TWR_CU(cuStreamWaitEvent, stream, gpu->last, 0);
	if (!error)
		error = launch(&gpu->kernels, comm, what, stream);
	if (error)
		return error;
	gpu->launched = true;
	gpu->last_stream = stream;
	return TWR_CU(cuEventRecord, gpu->last, stream);
}

static int submit(struct twr_comm *comm, twr_launch_fn *launch, const void *what, void *stream)
{
	struct twr_gpu *gpu = comm->gpu;
	CUstreamCaptureMode mode;
	int error = enter(gpu, &mode);

	/* A failure that the host found may concern no peer that this call would wait for. */
	if (!error && !gpu->told && twr_comm_check(comm))
		error = tell_failure(comm);
	if (!error && comm->as_nccl)
		error = launch(&gpu->kernels, comm, what, stream);
	else if (!error)
		error = launch_in_order(comm, launch, what, stream);
	leave(gpu, &mode);
	return error ? error : twr_comm_check(comm);
}

static bool is_capturing(CUstream stream)
{
	CUstreamCaptureStatus capture;

	return !twr_cuda.cuStreamIsCapturing(stream, &capture) &&
	       capture == CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

/*
 * Whether it is sure to run, and a peer's signal in it shows that the peer has ended the call before.
 * A peer may run broadcasts or reduces in a batch, where one lane gets ahead of the others.
 */
static bool stands_alone(const struct twr_work *work)
{
	unsigned int collective = TWR_CALL_COLLECTIVE(work->call);

	return !twr_has_root(collective) && collective != TWR_COLLECTIVE_FUSED;
}

static int launch_at_site(const struct twr_kernels *kernels, const struct twr_comm *comm,
			  const void *what, CUstream stream)
{
	struct twr_prefetcher *prefetcher = &comm->gpu->prefetcher;
	struct twr_work work = *(const struct twr_work *)what;
	bool captured = work.schedule && is_capturing(stream);
	int error;

	if (comm->hint.bytes) {
		work.site = twr_prefetcher_hinted_site(prefetcher, work.call, comm->hint.address,
						       comm->hint.bytes);
	} else if (comm->learns_weights && captured &&
		   twr_is_decode(&work, comm->wire.layout.ranks)) {
		work.site = twr_prefetcher_new_site(prefetcher);
		work.learns = true;
	}
	error = twr_launch_work(kernels, comm, &work, stream);
	if (!error && captured && stands_alone(&work))
		twr_graph_follow(&comm->gpu->last_captured, stream);
	return error;
}

int twr_gpu_run(struct twr_comm *comm, const struct twr_work *work, void *stream)
{
	return submit(comm, launch_at_site, work, stream);
}

void twr_gpu_learn(struct twr_comm *comm, void *graph)
{
	struct twr_gpu *gpu = comm->gpu;
	CUstreamCaptureMode mode;

	if (gpu->prefetcher.studied == gpu->prefetcher.captured)
		return;
	if (!enter(gpu, &mode))
		twr_prefetcher_learn(&gpu->prefetcher, graph, &gpu->kernels);
	leave(gpu, &mode);
}

struct twr_prefetch_state twr_gpu_observe(struct twr_comm *comm, const struct twr_call_span *spans,
					  unsigned int count)
{
	struct twr_gpu *gpu = comm->gpu;
	struct twr_prefetcher *prefetcher = &gpu->prefetcher;
	unsigned int news = twr_tuner_observe(&prefetcher->tuner, prefetcher->hints, spans, count);
	CUstreamCaptureMode mode;

	if (news) {
		if (!enter(gpu, &mode))
			twr_prefetcher_upload(prefetcher, news, gpu->copies);
		leave(gpu, &mode);
	}
	return (struct twr_prefetch_state){ prefetcher->found, prefetcher->tuner.trials,
					    prefetcher->tuner.gain_ns };
}

int twr_gpu_flow(struct twr_comm *comm, const struct twr_flows *flows, void *stream)
{
	return submit(comm, twr_launch_flows, flows, stream);
}

uint64_t *twr_gpu_rows(struct twr_comm *comm)
{
	return (uint64_t *)(comm->gpu->state + offsetof(struct memory, rows));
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
	comm->counters = state.counters;
	for (unsigned int i = 0; i < twr_doorbells(&comm->wire.layout); i++)
		if (state.busy[i] && !twr_comm_check(comm))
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
