// SPDX-License-Identifier: MIT
#include "gpu_load.h"

#include "base/wait.h"
#include "facts/survey/nvml.h"
#include "gpu/driver.h"
#include "gpu/memory.h"

#define BLOCKS 2048
#define THREADS 256
#define COMPUTE_ROUNDS 16384U
#define FLOPS_A_ROUND 8
#define MEMORY_ROUNDS 16U
#define SAMPLES (TWR_GPU_LOAD_MS / 50 - 4)

extern const unsigned long long twr_gpu_load_image[];

struct load {
	CUmodule module;
	CUfunction compute, memory;
	CUdeviceptr buffer;
	uint64_t compute_ns, memory_ns; /* the quickest run of each */
};

static int run(CUfunction kernel, void **arguments, uint64_t *best_ns)
{
	uint64_t start = twr_monotonic_ns(), took;
	int error = TWR_CU(cuLaunchKernel, kernel, BLOCKS, 1, 1, THREADS, 1, 1, 0, NULL, arguments,
			   NULL);

	if (!error)
		error = twr_cuda_result(twr_cuda.cuCtxSynchronize(), "cuCtxSynchronize");
	took = twr_monotonic_ns() - start;
	if (!*best_ns || took < *best_ns)
		*best_ns = took;
	return error;
}

static int work(struct load *load)
{
	unsigned int rounds = COMPUTE_ROUNDS, passes = MEMORY_ROUNDS,
		     count = TWR_GPU_LOAD_BYTES / 16;
	uint64_t deadline = twr_deadline_after(TWR_GPU_LOAD_MS);
	int error = TWR_CU(cuMemsetD8Async, load->buffer, 0, TWR_GPU_LOAD_BYTES, NULL);

	while (!error && twr_deadline_left(deadline)) {
		error = run(load->compute, (void *[]){ &load->buffer, &rounds }, &load->compute_ns);
		if (!error)
			error = run(load->memory, (void *[]){ &load->buffer, &count, &passes },
				    &load->memory_ns);
	}
	return error;
}

static int watch_work(struct load *load, struct twr_gpu_facts *gpu)
{
	struct twr_gpu_watch *watch = twr_gpu_watch_start(SAMPLES, false);
	int error = work(load);

	twr_gpu_watch_end(watch, gpu, TWR_GPU_LOAD_MS);
	if (error)
		return error;
	gpu->gflops = twr_number((uint64_t)BLOCKS * THREADS * COMPUTE_ROUNDS * FLOPS_A_ROUND /
				 (load->compute_ns | 1));
	gpu->memory_mb_s =
		twr_number(1000ULL * TWR_GPU_LOAD_BYTES * MEMORY_ROUNDS / (load->memory_ns | 1));
	return 0;
}

int twr_gpu_load(struct twr_gpu_facts *gpu)
{
	struct load load = { 0 };
	int error = twr_cuda_enter();

	if (!error)
		error = TWR_CU(cuModuleLoadData, &load.module, twr_gpu_load_image);
	if (error)
		return error;
	error = twr_cuda_kernel(load.module, "twr_load_compute", &load.compute);
	if (!error)
		error = twr_cuda_kernel(load.module, "twr_load_memory", &load.memory);
	if (!error)
		error = TWR_CU(cuMemAlloc, &load.buffer, TWR_GPU_LOAD_BYTES);
	if (!error) {
		error = watch_work(&load, gpu);
		twr_cuda.cuMemFree(load.buffer);
	}
	twr_cuda.cuModuleUnload(load.module);
	return error;
}
