// SPDX-License-Identifier: MIT
#include "memory.h"

#include "driver.h"

static int map(void *address, void **gpu_address)
{
	CUdeviceptr mapped = 0;
	int error = TWR_CU(cuMemHostGetDevicePointer, &mapped, address, 0);

	*gpu_address = (void *)mapped;
	return error;
}

int twr_cuda_host_alloc(void **address, void **gpu_address, size_t length)
{
	int error = twr_cuda_enter();

	if (!error)
		error = TWR_CU(cuMemHostAlloc, address, length,
			       CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
	if (error)
		return error;
	error = map(*address, gpu_address);
	if (error)
		twr_cuda.cuMemFreeHost(*address);
	return error;
}

void twr_cuda_host_free(void *address)
{
	if (!twr_cuda_enter())
		twr_cuda.cuMemFreeHost(address);
}

int twr_cuda_host_register(void *address, void **gpu_address, size_t length)
{
	int error = twr_cuda_enter();

	if (!error)
		error = TWR_CU(cuMemHostRegister, address, length,
			       CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
	if (error)
		return error;
	error = map(address, gpu_address);
	if (error)
		twr_cuda.cuMemHostUnregister(address);
	return error;
}

void twr_cuda_host_unregister(void *address)
{
	if (!twr_cuda_enter())
		twr_cuda.cuMemHostUnregister(address);
}

bool twr_cuda_is_device_pointer(const void *address)
{
	CUpointer_attribute names[] = { CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
					CU_POINTER_ATTRIBUTE_IS_MANAGED };
	unsigned int type = 0, managed = 0;
	void *values[] = { &type, &managed };

	return twr_cuda_in_use() &&
	       twr_cuda.cuPointerGetAttributes(2, names, values, (CUdeviceptr)address) ==
		       CUDA_SUCCESS &&
	       type == CU_MEMORYTYPE_DEVICE && !managed;
}

bool twr_cuda_is_unknown_pointer(const void *address)
{
	CUpointer_attribute name = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
	unsigned int type = 0;
	void *value = &type;

	return twr_cuda_in_use() &&
	       twr_cuda.cuPointerGetAttributes(1, &name, &value, (CUdeviceptr)address) ==
		       CUDA_SUCCESS &&
	       !type;
}
