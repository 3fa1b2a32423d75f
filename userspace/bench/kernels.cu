// SPDX-License-Identifier: MIT
/* The parts of a load, as rig.h draws it. Fill and check take one row of blocks for each call. */
#include "bench/kernels.h"

#define KERNEL extern "C" __global__ __launch_bounds__(TWR_BENCH_THREADS) void

static __device__ uint32_t first_index(void)
{
	return blockIdx.x * blockDim.x + threadIdx.x;
}

static __device__ uint32_t index_step(void)
{
	return gridDim.x * blockDim.x;
}

static __device__ unsigned long long clock_ns(void)
{
	unsigned long long now;

	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
	return now;
}

static __device__ void fill_call(const struct twr_batch *batch, uint32_t key, uint32_t call)
{
	for (uint32_t i = first_index(); i < batch->count; i += index_step())
		twr_batch_fill(batch, key, call, i);
}

KERNEL twr_bench_fill(const struct twr_bench_args args)
{
	fill_call(&args.batch, twr_pattern_key(args.tally->round, blockIdx.y), blockIdx.y);
}

/* Each thread's share of the input depends on all that it read. The weights cancel in pairs. */
KERNEL twr_bench_work(const struct twr_bench_args args)
{
	const uint4 *vectors = (const uint4 *)args.weights;
	uint32_t count = (uint32_t)(args.work_bytes / sizeof(*vectors));
	uint32_t fold = 0;

#pragma unroll 4
	for (uint32_t i = first_index(); i < count; i += index_step()) {
		uint4 vector = __ldg(vectors + i);

		fold |= (vector.x ^ vector.y) | (vector.z ^ vector.w);
	}
	/* Threads beyond the input's length have nothing else to show for their reads. */
	if (fold)
		atomicAdd(&args.tally->wrong, 1);
	fill_call(&args.batch, twr_pattern_key(args.tally->round, args.call) + fold, args.call);
}

KERNEL twr_bench_start(const struct twr_bench_args args)
{
	if (!threadIdx.x)
		args.tally->started = clock_ns();
}

KERNEL twr_bench_stop(const struct twr_bench_args args)
{
	unsigned long long now = clock_ns();

	if (!threadIdx.x)
		args.tally->ns = now - args.tally->started;
}

KERNEL twr_bench_check(const struct twr_bench_args args)
{
	uint32_t key = twr_pattern_key(args.tally->round, blockIdx.y);
	uint32_t wrong = 0;

	for (uint32_t i = first_index(); i < args.batch.count; i += index_step())
		wrong += twr_batch_wrong(&args.batch, key, blockIdx.y, i);
	if (wrong)
		atomicAdd(&args.tally->wrong, wrong);
}

KERNEL twr_bench_report(const struct twr_bench_args args)
{
	if (threadIdx.x)
		return;
	*args.report = *args.tally;
	args.tally->wrong = 0;
	args.tally->round++;
}
