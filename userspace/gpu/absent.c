// SPDX-License-Identifier: MIT
/* What this folder's calls answer in a build without the CUDA Toolkit. */
#include <errno.h>

#include "base/error.h"
#include "memory.h"

int twr_cuda_enter(void)
{
	return twr_fail(-ENODEV, "no GPU: this libtwinrail was built without the CUDA Toolkit");
}

int twr_cuda_host_alloc(void **address, void **gpu_address, size_t length)
{
	(void)length;
	*address = *gpu_address = NULL;
	return twr_cuda_enter();
}

void twr_cuda_host_free(void *address)
{
	(void)address;
}

int twr_cuda_host_register(void *address, void **gpu_address, size_t length)
{
	(void)address;
	(void)length;
	*gpu_address = NULL;
	return twr_cuda_enter();
}

void twr_cuda_host_unregister(void *address)
{
	(void)address;
}

bool twr_cuda_is_device_pointer(const void *address)
{
	(void)address;
	return false;
}

bool twr_cuda_is_unknown_pointer(const void *address)
{
	(void)address;
	return false;
}
