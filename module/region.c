// SPDX-License-Identifier: GPL-2.0
/* Regions: a process's memory, registered on each half. The module reads only its signals. */
#include "region.h"

#include <linux/highmem.h>
#include <linux/nospec.h>
#include <linux/uaccess.h>

#include "peer.h"
#include "pin.h"
#include "poller.h"
#include "quota.h"

struct twr_region {
	struct twr_eng_region eng;
	struct list_head node;
	struct twr_pin pin; /* charged only while no registration is */
	struct ib_mr *mrs[TWR_ENG_HALVES];
};

static void settle_charge(struct twr_region *region)
{
	twr_pin_charge(&region->pin, !memchr_inv(region->mrs, 0, sizeof(region->mrs)));
}

static int register_on(struct twr_domain *domain, struct twr_region *region,
		       const struct twr_half *half)
{
	struct twr_eng_region *eng = &region->eng;
	int access = IB_ACCESS_LOCAL_WRITE | (eng->remote ? IB_ACCESS_REMOTE_WRITE : 0);
	struct ib_pd *pd;
	struct ib_mr *mr;

	if (region->mrs[half->index])
		return 0;
	/* The core enforces this too, but with an error that could mean anything. */
	if (!region->pin.charged &&
	    !twr_memlock_allows(atomic64_read(&domain->mm->pinned_vm) + region->pin.count))
		return -EDQUOT;
	pd = twr_domain_pd(domain, half);
	if (IS_ERR(pd))
		return PTR_ERR(pd);

	/*
	 * Only a user MR without IB_ACCESS_RELAXED_ORDERING keeps a signal behind its data: mlx5
	 * relaxes PCIe ordering on every other kind. The iova is the address itself, since nothing
	 * checks that the two share a page offset.
	 */
	twr_pin_charge(&region->pin, false);
	mr = ib_reg_user_mr(pd, eng->address, eng->length, eng->address, access);
	if (IS_ERR(mr)) {
		settle_charge(region);
		return PTR_ERR(mr);
	}
	region->mrs[half->index] = mr;
	eng->keys[half->index].lkey = mr->lkey;
	eng->keys[half->index].rkey = mr->rkey;
	return 0;
}

static void deregister_from(struct twr_region *region, unsigned int index)
{
	if (region->mrs[index])
		ib_dereg_mr(region->mrs[index]);
	region->mrs[index] = NULL;
	settle_charge(region);
}

static int register_everywhere(struct twr_domain *domain, struct twr_region *region)
{
	unsigned long wanted;
	int error = 0;

	twr_engine_lock();
	wanted = twr_peers_halves() | domain->halves_in_use;
	twr_engine_unlock();

	for (int i = 0; i < TWR_ENG_HALVES && !error; i++) {
		struct twr_half *half = twr_half_at(i);

		/* With no rail yet, any half will do to find out now if the memory can be pinned. */
		if (half && !wanted)
			wanted = BIT(i);
		if (wanted & BIT(i))
			error = register_on(domain, region, half);
	}
	return error;
}

static void release(struct twr_domain *domain, struct twr_region *region)
{
	for (int i = 0; i < TWR_ENG_HALVES; i++)
		deregister_from(region, i);
	twr_pin_release(&region->pin);
	twr_quota_return(domain->user, TWR_KIND_REGION, region->eng.length);
	kfree(region);
}

int twr_region_add(struct twr_domain *domain, struct twr_ioc_region *arg)
{
	struct twr_region *region = kzalloc(sizeof(*region), GFP_KERNEL_ACCOUNT);
	int error;

	if (!region)
		return -ENOMEM;
	error = twr_eng_region_init(&region->eng, arg);
	if (!error && !access_ok(u64_to_user_ptr(arg->address), arg->length))
		error = -EFAULT;
	if (!error)
		error = twr_quota_charge(domain->user, TWR_KIND_REGION, arg->length);
	if (error) {
		kfree(region);
		return error;
	}

	error = twr_pin_take(&region->pin, domain->mm, arg->address, arg->length);
	if (!error)
		error = register_everywhere(domain, region);
	if (!error) {
		twr_engine_lock();
		error = twr_eng_region_add(&domain->eng, &region->eng);
		twr_engine_unlock();
	}
	if (error) {
		release(domain, region);
		return error;
	}
	list_add(&region->node, &domain->regions);
	arg->handle = region->eng.handle;
	return 0;
}

static int remove_handle(struct twr_domain *domain, u32 handle)
{
	struct twr_eng_region *eng;
	struct twr_region *region;
	int error;

	twr_engine_lock();
	eng = twr_eng_region_find(&domain->eng, handle);
	error = eng ? twr_eng_region_remove(&domain->eng, eng) : -EBADF;
	twr_engine_unlock();
	if (error)
		return error;

	region = container_of(eng, struct twr_region, eng);
	list_del(&region->node);
	release(domain, region);
	return 0;
}

int twr_region_remove(struct twr_domain *domain, const struct twr_ioc_handle *arg)
{
	return arg->reserved ? -EINVAL : remove_handle(domain, arg->handle);
}

struct twr_signal twr_region_read(const struct twr_eng_region *eng, u64 address)
{
	const struct twr_pin *pin = &container_of(eng, struct twr_region, eng)->pin;
	unsigned long index = (address >> PAGE_SHIFT) - (eng->address >> PAGE_SHIFT);
	void *page = kmap_local_page(pin->pages[array_index_nospec(index, pin->count)]);
	const struct twr_signal *mapped = page + offset_in_page(address);
	struct twr_signal signal = { { READ_ONCE(mapped->word[0]), READ_ONCE(mapped->word[1]) } };

	kunmap_local(page);
	return signal;
}

int twr_regions_use_half(struct twr_domain *domain, const struct twr_half *half)
{
	struct twr_region *region;

	if (test_bit(half->index, &domain->halves_in_use))
		return 0;
	list_for_each_entry(region, &domain->regions, node) {
		int error = register_on(domain, region, half);

		if (error)
			return error;
	}
	__set_bit(half->index, &domain->halves_in_use);
	return 0;
}

void twr_regions_forget_half(struct twr_domain *domain, const struct twr_half *half)
{
	struct twr_region *region;

	list_for_each_entry(region, &domain->regions, node)
		deregister_from(region, half->index);
}

void twr_regions_destroy(struct twr_domain *domain)
{
	struct twr_region *region, *next;

	list_for_each_entry_safe(region, next, &domain->regions, node) {
		WARN_ON(remove_handle(domain, region->eng.handle));
		cond_resched();
	}
}
