/* SPDX-License-Identifier: MIT */
#ifndef TWR_COLLECTIVE_CUDA_KERNEL_CUH
#define TWR_COLLECTIVE_CUDA_KERNEL_CUH

/*
 * On GB10, more than 40 registers would slow the model's kernels that share a multiprocessor with
 * ours. Hopper's code needs more, and no kernel may spill: the driver can wait for running kernels
 * before it provides local memory.
 */
#if __CUDA_ARCH__ >= 1200
#define DECODE_REGISTERS 40
#define SCHEDULE_REGISTERS 104
#else
#define DECODE_REGISTERS 64
#define SCHEDULE_REGISTERS 128
#endif

/* Begins twr_<name>, whose one argument is a @Type called @argument. kernels.c has the names. */
#define KERNEL(name, registers, Type, argument)           \
	extern "C" __global__ void __maxnreg__(registers) \
		twr_##name(const __grid_constant__ Type argument)

#endif /* TWR_COLLECTIVE_CUDA_KERNEL_CUH */
