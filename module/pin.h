/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TWR_PIN_H
#define TWR_PIN_H

#include <linux/mm_types.h>

struct twr_mod_domain;

/* Start it zeroed. */
struct twr_pin {
	struct mm_struct *mm;
	struct page **pages;
	unsigned long count;
	bool charged; /* to RLIMIT_MEMLOCK */
};

/*
 * These two work on the caller's own memory, with its domain locked. A page fault can take for
 * ever, so they let go of its nic_lock meanwhile: any half may have gone when they return.
 */
int twr_pin_take(struct twr_pin *pin, struct twr_mod_domain *domain, u64 address, u64 length);
/* -ESTALE if @address no longer leads to the pinned pages. */
int twr_pin_check(const struct twr_pin *pin, struct twr_mod_domain *domain, u64 address);

/* Harmless if nothing is pinned. */
void twr_pin_release(struct twr_pin *pin);
/* Pages that something else has charged for need not be counted twice. */
void twr_pin_charge(struct twr_pin *pin, bool charged);

#endif /* TWR_PIN_H */
