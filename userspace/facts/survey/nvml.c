// SPDX-License-Identifier: MIT
#include "nvml.h"

#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#define SAMPLE_MS 50
#define CLOCK_SM 1
#define ERROR_NO_PERMISSION 4

struct utilization {
	unsigned int gpu, memory;
};

struct nvml {
	int (*init)(void);
	int (*find)(unsigned int index, void **device);
	int (*use)(void *device, struct utilization *percent);
	int (*clock)(void *device, int type, unsigned int *mhz);
};

struct twr_gpu_watch {
	pthread_t thread;
	unsigned int samples;
	bool until_idle;
	struct twr_gpu_facts gpu;
};

static enum twr_gap open_gpu(struct nvml *nvml, void **device)
{
	void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
	int error;

	if (!library)
		return TWR_GAP_MISSING;
	nvml->init = dlsym(library, "nvmlInit_v2");
	nvml->find = dlsym(library, "nvmlDeviceGetHandleByIndex_v2");
	nvml->use = dlsym(library, "nvmlDeviceGetUtilizationRates");
	nvml->clock = dlsym(library, "nvmlDeviceGetClockInfo");
	if (!nvml->init || !nvml->find || !nvml->use || !nvml->clock)
		return TWR_GAP_UNSUPPORTED;
	error = nvml->init();
	if (!error)
		error = nvml->find(0, device);
	if (error)
		return error == ERROR_NO_PERMISSION ? TWR_GAP_DENIED : TWR_GAP_UNSUPPORTED;
	return TWR_KNOWN;
}

static void count_busy(struct twr_gpu_facts *gpu, unsigned int percent, unsigned int mhz)
{
	if (!gpu->busy_samples.value++ || percent < gpu->busy_percent.value)
		gpu->busy_percent = twr_number(percent);
	if (mhz >= gpu->busy_mhz.value)
		gpu->busy_mhz = twr_number(mhz);
}

static void *sample(void *argument)
{
	struct twr_gpu_watch *watch = argument;
	struct twr_number *count = &watch->gpu.busy_samples;
	struct nvml nvml = { 0 };
	void *device = NULL;

	count->gap = open_gpu(&nvml, &device);
	for (unsigned int i = 0; i < watch->samples && twr_known(*count); i++) {
		struct utilization percent = { 0 };
		unsigned int mhz = 0;

		if (i)
			poll(NULL, 0, SAMPLE_MS);
		if (nvml.use(device, &percent) || nvml.clock(device, CLOCK_SM, &mhz))
			*count = twr_no_number(TWR_GAP_UNSUPPORTED);
		else if (percent.gpu > TWR_GPU_BUSY)
			count_busy(&watch->gpu, percent.gpu, mhz);
		else if (watch->until_idle)
			break;
	}
	return NULL;
}

struct twr_gpu_watch *twr_gpu_watch_start(unsigned int samples, bool until_idle)
{
	struct twr_gpu_watch *watch = calloc(1, sizeof(*watch));

	if (!watch)
		return NULL;
	watch->samples = samples;
	watch->until_idle = until_idle;
	if (!pthread_create(&watch->thread, NULL, sample, watch))
		return watch;
	free(watch);
	return NULL;
}

void twr_gpu_watch_end(struct twr_gpu_watch *watch, struct twr_gpu_facts *gpu, int patience_ms)
{
	struct timespec deadline;

	gpu->busy_samples = gpu->busy_mhz = gpu->busy_percent = twr_no_number(TWR_GAP_LATE);
	if (!watch)
		return;
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_nsec += patience_ms * 1000000L;
	deadline.tv_sec += deadline.tv_nsec / 1000000000;
	deadline.tv_nsec %= 1000000000;
	/* A thread that is stuck keeps its memory. */
	if (pthread_timedjoin_np(watch->thread, NULL, &deadline)) {
		pthread_detach(watch->thread);
		return;
	}
	gpu->busy_samples = watch->gpu.busy_samples;
	gpu->busy_mhz = watch->gpu.busy_mhz;
	gpu->busy_percent = watch->gpu.busy_percent;
	free(watch);
}
