// SPDX-License-Identifier: GPL-2.0
/* Rings: a process's memory, pinned and mapped for the poller. No NIC ever sees it. */
#include "ring.h"

#include <linux/mm.h>
#include <linux/vmalloc.h>

#include "pin.h"
#include "poller.h"
#include "quota.h"

struct twr_mod_ring {
	struct twr_eng_ring eng;
	struct list_head node;
	u32 size;
	struct twr_pin pin;
	void *mapping;
	u64 state[];
};

static int map(struct twr_mod_domain *domain, struct twr_mod_ring *ring, u64 address)
{
	int error = twr_pin_take(&ring->pin, domain, address, ring->size);

	if (error)
		return error;
	ring->mapping = vmap(ring->pin.pages, ring->pin.count, VM_MAP, PAGE_KERNEL);
	return ring->mapping ? 0 : -ENOMEM;
}

static void release(struct twr_mod_domain *domain, struct twr_mod_ring *ring)
{
	if (ring->mapping)
		vunmap(ring->mapping);
	twr_pin_release(&ring->pin);
	twr_quota_return(domain->user, TWR_KIND_RING, ring->size);
	kvfree(ring);
}

int twr_ring_add(struct twr_mod_domain *domain, struct twr_ioc_ring *arg)
{
	struct twr_mod_ring *ring;
	size_t state_size;
	int error;

	error = twr_eng_ring_plan(arg, &state_size);
	if (error || !arg->address)
		return error;
	ring = kvzalloc(size_add(sizeof(*ring), state_size), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!ring)
		return -ENOMEM;
	ring->size = arg->layout.size;
	error = twr_quota_charge(domain->user, TWR_KIND_RING, ring->size);
	if (error) {
		kvfree(ring);
		return error;
	}

	error = map(domain, ring, arg->address);
	if (!error) {
		twr_engine_lock();
		error = twr_eng_ring_add(&domain->eng, &ring->eng, arg,
					 ring->mapping + offset_in_page(arg->address), ring->state);
		twr_engine_unlock_and_wake();
	}
	if (error) {
		release(domain, ring);
		return error;
	}
	list_add(&ring->node, &domain->rings);
	return 0;
}

static int remove_handle(struct twr_mod_domain *domain, u32 handle)
{
	struct twr_eng_ring *eng;
	struct twr_mod_ring *ring;
	int error;

	twr_engine_lock();
	eng = twr_eng_ring_find(&domain->eng, handle);
	error = eng ? twr_eng_ring_remove(eng) : -EBADF;
	twr_engine_unlock_and_wake();
	if (error)
		return error;

	ring = container_of(eng, struct twr_mod_ring, eng);
	list_del(&ring->node);
	release(domain, ring);
	return 0;
}

int twr_ring_remove(struct twr_mod_domain *domain, const struct twr_ioc_handle *arg)
{
	return arg->reserved ? -EINVAL : remove_handle(domain, arg->handle);
}

void twr_rings_destroy(struct twr_mod_domain *domain)
{
	struct twr_mod_ring *ring, *next;

	list_for_each_entry_safe(ring, next, &domain->rings, node)
		WARN_ON(remove_handle(domain, ring->eng.handle));
}
