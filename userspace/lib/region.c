// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "base/error.h"
#include "detour/carrier.h"
#include "domain.h"
#include "memory.h"

static int check_shape(size_t length, unsigned int flags, unsigned int known_flags)
{
	if (flags & ~known_flags)
		return twr_fail(-EINVAL, "region flags %#x are unknown to this call",
				flags & ~known_flags);
	if (!length)
		return twr_fail(-EINVAL, "a region cannot be empty");
	return 0;
}

struct request {
	struct twr_domain *domain;
	struct twr_region **region;
	unsigned int flags;
	bool allocated;
};

static int pin(const struct twr_memory *memory, void *argument)
{
	const struct request *request = argument;
	struct twr_domain *domain = request->domain;
	struct twr_ioc_region arg = {
		.address = (uintptr_t)memory->address,
		.length = memory->length,
		.flags = request->flags & ~TWR_REGION_GPU,
	};
	struct twr_region *added = malloc(sizeof(*added));
	int error;

	if (!added)
		return twr_domain_fail(-ENOMEM, "add a region");
	error = twr_domain_call(domain, TWR_IOC_REGION_ADD, &arg);
	if (error) {
		free(added);
		return twr_domain_fail_pinning(domain, error, memory);
	}
	*added = (struct twr_region){
		.domain = domain,
		.handle = arg.handle,
		.allocated = request->allocated,
		.memory = *memory,
	};
	pthread_mutex_lock(&domain->lock);
	twr_list_append(&domain->regions, &added->node);
	pthread_mutex_unlock(&domain->lock);
	*request->region = added;
	return 0;
}

int twr_region_add(struct twr_domain *domain, struct twr_region **region, void *address,
		   size_t length, unsigned int flags)
{
	struct twr_memory memory = { .address = address, .length = length };
	int error;

	if (!domain || !region || !address)
		return twr_fail_null(__func__);
	*region = NULL;
	error = check_shape(length, flags, TWR_REGION_REMOTE);
	return error ? error : pin(&memory, &(struct request){ domain, region, flags, false });
}

int twr_region_alloc(struct twr_domain *domain, struct twr_region **region, size_t length,
		     unsigned int flags)
{
	struct twr_memory memory = { 0 };
	int error;

	if (!domain || !region)
		return twr_fail_null(__func__);
	*region = NULL;
	error = check_shape(length, flags, TWR_REGION_REMOTE | TWR_REGION_RELAXED | TWR_REGION_GPU);
	if (error)
		return error;
	if (twr_domain_inherited(domain))
		return twr_domain_fail(-EPERM, "allocate a region");
	/* The two came in one release of the module. */
	if (flags & TWR_REGION_RELAXED && !(domain->limits.features & TWR_FEATURE_TRAFFIC_CLASS))
		return twr_fail(
			-EOPNOTSUPP,
			"the loaded module is too old for relaxed ordering; reboot to load the new one");
	error = twr_memory_make(domain, &memory, length, flags & TWR_REGION_GPU, pin,
				&(struct request){ domain, region, flags, true });
	if (error || !(flags & TWR_REGION_GPU))
		return error;
	error = twr_memory_map_to_gpu(&(*region)->memory);
	if (error) {
		twr_region_remove(*region);
		*region = NULL;
	}
	return error;
}

int twr_region_query(const struct twr_region *region, struct twr_region_info *info)
{
	struct twr_region_info answer = { 0 };

	if (!region || !info)
		return twr_fail_null(__func__);
	if (twr_domain_inherited(region->domain))
		return twr_domain_fail(-EPERM, "query the region");
	answer.handle = region->handle;
	answer.address = region->memory.address;
	answer.gpu_address = region->memory.gpu_address;
	answer.length = region->memory.length;
	return twr_copy_info(info, &answer, sizeof(answer));
}

int twr_region_remove(struct twr_region *region)
{
	struct twr_domain *domain;
	int error;

	if (!region)
		return 0;
	domain = region->domain;
	error = twr_domain_call(domain, TWR_IOC_REGION_REMOVE,
				&(struct twr_ioc_handle){ .handle = region->handle });
	if (error == -EBUSY)
		return twr_fail(
			error,
			"cannot remove the region: it is exported, or the source of an unfinished put; withdraw it or flush first");
	if (error)
		return twr_domain_fail(error, "remove the region");

	twr_detour_forget(region);
	pthread_mutex_lock(&domain->lock);
	twr_list_remove(&region->node);
	pthread_mutex_unlock(&domain->lock);
	if (region->allocated)
		twr_memory_free(domain, &region->memory);
	free(region);
	return 0;
}
