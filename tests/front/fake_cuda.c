// SPDX-License-Identifier: MIT
/* A libcuda whose streams run host functions, each stream in order and all of them at once. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpu/driver.h"

struct CUstream_st {
	atomic_uint launched, done;
};

/* A place in a stream. */
struct CUevent_st {
	CUstream stream;
	unsigned int launched;
};

struct task {
	struct CUevent_st after;
	CUhostFn run;
	void *argument;
};

static struct CUevent_st end_of(CUstream stream)
{
	return (struct CUevent_st){ stream, stream->launched };
}

CUresult cuEventQuery(CUevent event)
{
	return !event->stream || event->stream->done >= event->launched ? CUDA_SUCCESS :
									  CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event)
{
	struct CUevent_st place = *event;

	while (cuEventQuery(&place))
		usleep(200);
	return CUDA_SUCCESS;
}

static void *run_task(void *argument)
{
	struct task *task = argument;

	cuEventSynchronize(&task->after);
	task->run(task->argument);
	task->after.stream->done++;
	free(task);
	return NULL;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn run, void *argument)
{
	struct task *task = malloc(sizeof(*task));
	pthread_t thread;

	*task = (struct task){ { stream, stream->launched++ }, run, argument };
	if (pthread_create(&thread, NULL, run_task, task))
		abort();
	pthread_detach(thread);
	return CUDA_SUCCESS;
}

static void await_place(void *place)
{
	cuEventSynchronize(place);
	free(place);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned int)
{
	CUevent place = malloc(sizeof(*place));

	*place = *event;
	return cuLaunchHostFunc(stream, await_place, place);
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
	*event = end_of(stream);
	return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream)
{
	struct CUevent_st end = end_of(stream);

	return cuEventQuery(&end);
}

CUresult cuStreamSynchronize(CUstream stream)
{
	struct CUevent_st end = end_of(stream);

	return cuEventSynchronize(&end);
}

/* The rest do nothing, or one plain thing. Nothing is freed: a task may still be using it. */
#define CALL(name, parameters, ...)  \
	CUresult name parameters     \
	{                            \
		__VA_ARGS__;         \
		return CUDA_SUCCESS; \
	}

/* clang-format off */
CALL(cuInit, (unsigned int))
CALL(cuDeviceGet, (CUdevice *device, int ordinal), *device = ordinal)
CALL(cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice), *context = (CUcontext)"primary")
CALL(cuCtxGetCurrent, (CUcontext *context), *context = (CUcontext)"primary")
CALL(cuCtxGetDevice, (CUdevice *device), *device = 0)
CALL(cuCtxSetCurrent, (CUcontext))
CALL(cuCtxPushCurrent, (CUcontext))
CALL(cuCtxPopCurrent, (CUcontext *))
CALL(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *))
CALL(cuStreamCreate, (CUstream *stream, unsigned int), *stream = calloc(1, sizeof(**stream)))
CALL(cuStreamDestroy, (CUstream))
CALL(cuEventCreate, (CUevent *event, unsigned int), *event = calloc(1, sizeof(**event)))
CALL(cuEventDestroy, (CUevent))
CALL(cuMemHostAlloc, (void **address, size_t length, unsigned int), *address = valloc(length))
CALL(cuMemFreeHost, (void *))
CALL(cuMemHostRegister, (void *, size_t, unsigned int))
CALL(cuMemHostUnregister, (void *))
CALL(cuMemHostGetDevicePointer, (CUdeviceptr *to, void *at, unsigned int), *to = (CUdeviceptr)at)
CALL(cuMemAlloc, (CUdeviceptr *address, size_t length), *address = (CUdeviceptr)valloc(length))
CALL(cuMemcpyHtoD, (CUdeviceptr to, const void *from, size_t n), memcpy((void *)to, from, n))
CALL(cuMemcpyDtoH, (void *to, CUdeviceptr from, size_t n), memcpy(to, (void *)from, n))
CALL(cuStreamGetCaptureInfo_v3, (CUstream, CUstreamCaptureStatus *status, cuuint64_t *, CUgraph *,
				 const CUgraphNode **, const CUgraphEdgeData **, size_t *),
     *status = CU_STREAM_CAPTURE_STATUS_NONE)
/* clang-format on */
