// SPDX-License-Identifier: MIT
/* Stands in for gpu_load.c in a build without the CUDA Toolkit, where this call gives the reason. */
#include "gpu/memory.h"
#include "gpu_load.h"

int twr_gpu_load(struct twr_gpu_facts *gpu)
{
	(void)gpu;
	return twr_cuda_enter();
}
