// SPDX-License-Identifier: GPL-2.0
/* The module's own hold on a process's pages, which outlasts any NIC's. */
#include "pin.h"

#include <linux/mm.h>
#include <linux/sched.h>
#include <linux/slab.h>

#include "domain.h"
#include "quota.h"

/* Pages at a time, with a chance to reschedule in between. */
#define TWR_PIN_BATCH 4096UL

/* Returns how many it pinned, at least one, or an error. */
static int pin_some(struct twr_mod_domain *domain, u64 address, unsigned long count,
		    struct page **pages)
{
	int pinned;

	mutex_unlock(&domain->nic_lock);
	pinned = pin_user_pages_fast(address & PAGE_MASK, min(count, TWR_PIN_BATCH),
				     FOLL_WRITE | FOLL_LONGTERM, pages);
	cond_resched();
	mutex_lock(&domain->nic_lock);
	return pinned ?: -EFAULT;
}

int twr_pin_take(struct twr_pin *pin, struct twr_mod_domain *domain, u64 address, u64 length)
{
	struct mm_struct *mm = domain->mm;
	u64 count = ((address + length - 1) >> PAGE_SHIFT) - (address >> PAGE_SHIFT) + 1;
	unsigned long done = 0;
	int error = -EDQUOT;

	if (!twr_memlock_allows(atomic64_add_return(count, &mm->pinned_vm)))
		goto uncharge;
	/* It cannot all be memory, and the list of its pages would be as absurd. */
	error = -EFAULT;
	if (count > totalram_pages())
		goto uncharge;
	error = -ENOMEM;
	pin->pages = kvmalloc_array(count, sizeof(*pin->pages), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!pin->pages)
		goto uncharge;
	for (; done < count; done += error) {
		error = pin_some(domain, address + done * PAGE_SIZE, count - done,
				 pin->pages + done);
		if (error < 0)
			goto unpin;
	}
	pin->mm = mm;
	pin->count = count;
	pin->charged = true;
	return 0;

unpin:
	unpin_user_pages(pin->pages, done);
	kvfree(pin->pages);
	pin->pages = NULL;
uncharge:
	atomic64_sub(count, &mm->pinned_vm);
	return error;
}

int twr_pin_check(const struct twr_pin *pin, struct twr_mod_domain *domain, u64 address)
{
	struct page **pages =
		kvmalloc_array(min(pin->count, TWR_PIN_BATCH), sizeof(*pages), GFP_KERNEL);
	int error = pages ? 0 : -ENOMEM, pinned;

	for (unsigned long done = 0; done < pin->count && !error; done += pinned) {
		pinned = pin_some(domain, address + done * PAGE_SIZE, pin->count - done, pages);
		if (pinned < 0) {
			error = pinned == -EFAULT ? -ESTALE : pinned;
			break;
		}
		if (memcmp(pages, pin->pages + done, pinned * sizeof(*pages)))
			error = -ESTALE;
		unpin_user_pages(pages, pinned);
	}
	kvfree(pages);
	return error;
}

void twr_pin_release(struct twr_pin *pin)
{
	if (!pin->pages)
		return;
	twr_pin_charge(pin, false);
	for (unsigned long done = 0; done < pin->count; done += TWR_PIN_BATCH) {
		unpin_user_pages_dirty_lock(pin->pages + done,
					    min(pin->count - done, TWR_PIN_BATCH), true);
		cond_resched();
	}
	kvfree(pin->pages);
	pin->pages = NULL;
}

void twr_pin_charge(struct twr_pin *pin, bool charged)
{
	if (!pin->pages || pin->charged == charged)
		return;
	pin->charged = charged;
	atomic64_add(charged ? pin->count : -pin->count, &pin->mm->pinned_vm);
}
