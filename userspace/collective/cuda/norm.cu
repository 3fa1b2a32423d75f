// SPDX-License-Identifier: MIT
/* The norm on its own, behind an all-reduce that could not do it. A block takes a row. */
#include "kernel.cuh"
#include "norm.cuh"

struct row_in_memory {
	const twr_launch &launch;

	__device__ uint4 load(const char *row, uint32_t at) const
	{
		if (__builtin_expect(is_aligned(row) && at + VECTOR <= launch.norm.row, 1))
			return *reinterpret_cast<const uint4 *>(row + at);
		return load_words(row, launch.norm.row, at);
	}

	__device__ char *start(char *buffer) const
	{
		return buffer + static_cast<uint64_t>(blockIdx.x) * launch.norm.row;
	}

	__device__ uint4 sum(uint32_t at) const
	{
		return load(start(launch.out), at);
	}

	__device__ uint4 residual(uint32_t at) const
	{
		return load(start(launch.norm.residual), at);
	}

	__device__ uint4 weight(uint32_t at) const
	{
		return load(launch.norm.weight, at);
	}

	__device__ void keep(uint32_t at, uint4 vector) const
	{
		store(start(launch.norm.residual), launch.norm.row, at, vector);
	}

	__device__ void emit(uint32_t at, uint4 vector) const
	{
		store(start(launch.out), launch.norm.row, at, vector);
	}
};

KERNEL(norm, DECODE_REGISTERS, twr_launch, launch)
{
	await_earlier_kernels();
	admit_next_kernel(launch.port);
	with_float_type(launch.call, [&]<typename Type>(Type) {
		normalise<Type>(launch.norm, row_in_memory{ launch }, 1,
				reinterpret_cast<float *>(tile_start()));
	});
}
