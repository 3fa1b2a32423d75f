/* SPDX-License-Identifier: MIT */
/* The CUDA driver, opened at run time. Include it only where TWR_HAVE_CUDA is defined. */
#ifndef TWR_GPU_DRIVER_H
#define TWR_GPU_DRIVER_H

#include <cuda.h>
#include <stdbool.h>

/* Every driver call that any of our programs makes. cuda.h maps a name to its current version. */
#define TWR_CUDA_CALLS(X)                              \
	X(cuCtxGetCurrent)                             \
	X(cuCtxGetDevice)                              \
	X(cuCtxPopCurrent)                             \
	X(cuCtxPushCurrent)                            \
	X(cuCtxSetCurrent)                             \
	X(cuCtxSynchronize)                            \
	X(cuDeviceGet)                                 \
	X(cuDeviceGetAttribute)                        \
	X(cuDeviceGetName)                             \
	X(cuDevicePrimaryCtxRetain)                    \
	X(cuEventCreate)                               \
	X(cuEventDestroy)                              \
	X(cuEventQuery)                                \
	X(cuEventRecord)                               \
	X(cuEventSynchronize)                          \
	X(cuFuncSetAttribute)                          \
	X(cuFuncGetParamInfo)                          \
	X(cuFuncLoad)                                  \
	X(cuGetErrorString)                            \
	X(cuGraphAddDependencies_v2)                   \
	X(cuGraphAddEventRecordNode)                   \
	X(cuGraphDestroy)                              \
	X(cuGraphExecDestroy)                          \
	X(cuGraphGetNodes)                             \
	X(cuGraphInstantiate)                          \
	X(cuGraphKernelNodeGetParams)                  \
	X(cuGraphKernelNodeSetParams)                  \
	X(cuGraphLaunch)                               \
	X(cuGraphNodeGetType)                          \
	X(cuGraphRemoveDependencies_v2)                \
	X(cuGraphUpload)                               \
	X(cuInit)                                      \
	X(cuKernelGetParamInfo)                        \
	X(cuLaunchKernel)                              \
	X(cuLaunchKernelEx)                            \
	X(cuMemAlloc)                                  \
	X(cuMemFree)                                   \
	X(cuMemFreeHost)                               \
	X(cuMemGetAddressRange)                        \
	X(cuMemHostAlloc)                              \
	X(cuMemHostGetDevicePointer)                   \
	X(cuMemHostRegister)                           \
	X(cuMemHostUnregister)                         \
	X(cuMemcpyDtoH)                                \
	X(cuMemcpyDtoHAsync)                           \
	X(cuMemcpyHtoD)                                \
	X(cuMemcpyHtoDAsync)                           \
	X(cuMemsetD8Async)                             \
	X(cuModuleGetFunction)                         \
	X(cuModuleLoadData)                            \
	X(cuModuleUnload)                              \
	X(cuOccupancyMaxActiveBlocksPerMultiprocessor) \
	X(cuPointerGetAttributes)                      \
	X(cuStreamBeginCapture)                        \
	X(cuStreamCreate)                              \
	X(cuStreamDestroy)                             \
	X(cuStreamEndCapture)                          \
	X(cuStreamGetCaptureInfo_v3)                   \
	X(cuStreamIsCapturing)                         \
	X(cuStreamQuery)                               \
	X(cuStreamSynchronize)                         \
	X(cuStreamWaitEvent)                           \
	X(cuThreadExchangeStreamCaptureMode)

struct twr_cuda_driver {
#define TWR_CUDA_MEMBER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
	TWR_CUDA_CALLS(TWR_CUDA_MEMBER)
#undef TWR_CUDA_MEMBER
};

/* Filled once twr_cuda_enter() has succeeded, or twr_cuda_in_use() has said yes. */
extern struct twr_cuda_driver twr_cuda;

/* Makes a driver call and gives 0, or -errno with the last error set: TWR_CU(cuInit, 0). */
#define TWR_CU(call, ...) twr_cuda_result(twr_cuda.call(__VA_ARGS__), #call)

int twr_cuda_result(CUresult result, const char *call);

/* Whether anything in this process has loaded libcuda. Does not load or initialise it. */
bool twr_cuda_in_use(void);

/* Finds a kernel and loads it now: a lazy load would wait for kernels that are spinning. */
int twr_cuda_kernel(CUmodule module, const char *name, CUfunction *kernel);

#endif /* TWR_GPU_DRIVER_H */
