// SPDX-License-Identifier: MIT
/* The library looks up every call that it knows. Those that fake_cuda.c lacks are refused. */
#include "gpu/driver.h"

static CUresult refuse(void)
{
	return CUDA_ERROR_NOT_SUPPORTED;
}

#define QUOTE(name) #name
#define REFUSE(name) \
	CUresult refuse_##name(void) __asm__(QUOTE(name)) __attribute__((weak, alias("refuse")));
TWR_CUDA_CALLS(REFUSE)
