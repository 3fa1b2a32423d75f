// SPDX-License-Identifier: MIT
#include "driver.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <twinrail.h>

#include "base/error.h"
#include "memory.h"

#define LIBRARY "libcuda.so.1"
#define QUOTE(name) #name

struct twr_cuda_driver twr_cuda;

static pthread_once_t load_once = PTHREAD_ONCE_INIT;
static char load_error[256];
static atomic_bool loaded;

static void load(void)
{
	static const struct {
		const char *name;
		void *pointer;
	} calls[] = {
#define CALL(name) { QUOTE(name), &twr_cuda.name },
		TWR_CUDA_CALLS(CALL)
#undef CALL
	};
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);

	if (!library) {
		snprintf(load_error, sizeof(load_error), "no NVIDIA driver (%s)", dlerror());
		return;
	}
	for (size_t i = 0; i < sizeof(calls) / sizeof(calls[0]); i++) {
		void *function = dlsym(library, calls[i].name);

		if (!function) {
			snprintf(load_error, sizeof(load_error),
				 "the NVIDIA driver lacks %s; install one for CUDA %d or later",
				 calls[i].name, CUDA_VERSION / 1000);
			return;
		}
		memcpy(calls[i].pointer, &function, sizeof(function));
	}
	atomic_store(&loaded, true);
}

int twr_cuda_result(CUresult result, const char *call)
{
	const char *text = NULL;

	if (result == CUDA_SUCCESS)
		return 0;
	twr_cuda.cuGetErrorString(result, &text);
	return twr_fail(result == CUDA_ERROR_OUT_OF_MEMORY ? -ENOMEM : -EIO,
			"CUDA: %s failed: %s (error %d)", call, text ? text : "unknown error",
			(int)result);
}

int twr_cuda_enter(void)
{
	CUcontext context;
	CUdevice device;
	int error;

	pthread_once(&load_once, load);
	if (!atomic_load(&loaded))
		return twr_fail(-ENODEV, "no GPU: %s", load_error);
	if (TWR_CU(cuInit, 0))
		return twr_fail(-ENODEV, "no GPU: %s", twr_last_error());
	error = TWR_CU(cuCtxGetCurrent, &context);
	if (error || context)
		return error;
	/* As with the CUDA runtime, the primary context then lasts as long as the process. */
	error = TWR_CU(cuDeviceGet, &device, 0);
	if (!error)
		error = TWR_CU(cuDevicePrimaryCtxRetain, &context, device);
	return error ? error : TWR_CU(cuCtxSetCurrent, context);
}

/* Stops at once if no library has been loaded since this thread last looked. */
static int match_library(struct dl_phdr_info *info, size_t size, void *loads)
{
	static _Thread_local unsigned long long loads_seen;

	(void)size;
	if (!*(unsigned long long *)loads) {
		if (info->dlpi_adds == loads_seen)
			return -1;
		*(unsigned long long *)loads = loads_seen = info->dlpi_adds;
	}
	return strstr(info->dlpi_name, "/libcuda.so") != NULL;
}

bool twr_cuda_in_use(void)
{
	unsigned long long loads = 0;

	if (!atomic_load(&loaded) && dl_iterate_phdr(match_library, &loads) > 0)
		pthread_once(&load_once, load);
	return atomic_load(&loaded);
}

int twr_cuda_kernel(CUmodule module, const char *name, CUfunction *kernel)
{
	int error = TWR_CU(cuModuleGetFunction, kernel, module, name);

	return error ? error : TWR_CU(cuFuncLoad, *kernel);
}
