// SPDX-License-Identifier: MIT
/* What this folder's calls answer in a build without the CUDA Toolkit. */
#include <errno.h>

#include "executor.h"
#include "lib/error.h"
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

int twr_gpu_joined(struct twr_comm *comm)
{
	return twr_gpu_create(comm);
}

int twr_gpu_flow(struct twr_comm *comm, const struct twr_flows *flows, void *stream)
{
	(void)flows;
	return twr_gpu_run(comm, NULL, stream);
}

uint64_t *twr_gpu_rows(struct twr_comm *comm)
{
	(void)comm;
	return NULL;
}

int twr_gpu_create(struct twr_comm *comm)
{
	(void)comm;
	return twr_cuda_enter();
}

void twr_gpu_finish(struct twr_comm *comm)
{
	(void)comm;
}

void twr_gpu_destroy(struct twr_comm *comm)
{
	(void)comm;
}

int twr_gpu_run(struct twr_comm *comm, const struct twr_work *work, void *stream)
{
	(void)comm;
	(void)work;
	(void)stream;
	return twr_cuda_enter();
}

void twr_gpu_lend_lanes(struct twr_comm *comm)
{
	(void)comm;
}

void twr_gpu_return_lanes(struct twr_comm *comm)
{
	(void)comm;
}
