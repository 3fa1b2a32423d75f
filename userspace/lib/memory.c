// SPDX-License-Identifier: MIT
#include "memory.h"

#include "domain.h"
#include "gpu/memory.h"

/*
 * On Arm, CUDA's pages may lie in CMA. A NIC's pin must move them out, and cannot while CUDA holds
 * them. Ordinary pages can be moved, so those are pinned first and given to CUDA afterwards.
 */
int twr_memory_make(struct twr_domain *domain, struct twr_memory *memory, size_t length, bool gpu,
		    twr_pin_function *pin, void *argument)
{
	for (;; gpu = false) {
		int error = domain->backend->alloc(domain->context, memory, length, gpu);

		if (!error) {
			error = pin(memory, argument);
			if (error)
				twr_memory_free(domain, memory);
		}
		if (error != -ENOMEM || !gpu)
			return error;
	}
}

int twr_memory_map_to_gpu(struct twr_memory *memory)
{
	int error;

	if (memory->gpu_address)
		return 0;
	error = twr_cuda_host_register(memory->address, &memory->gpu_address, memory->length);
	memory->mapped_later = !error;
	return error;
}

void twr_memory_free(struct twr_domain *domain, struct twr_memory *memory)
{
	if (memory->mapped_later) {
		twr_cuda_host_unregister(memory->address);
		memory->gpu_address = NULL;
	}
	domain->backend->free(domain->context, memory);
}
