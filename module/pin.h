/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TWR_PIN_H
#define TWR_PIN_H

#include <linux/mm_types.h>

/* Start it zeroed. */
struct twr_pin {
	struct mm_struct *mm;
	struct page **pages;
	unsigned long count;
	bool charged; /* to RLIMIT_MEMLOCK */
};

/*
 * Pins and charges the caller's memory. A page fault can take for ever, so the caller holds no
 * lock that another process needs.
 */
int twr_pin_take(struct twr_pin *pin, struct mm_struct *mm, u64 address, u64 length);
/* Harmless if nothing is pinned. */
void twr_pin_release(struct twr_pin *pin);
/* Pages that something else has charged for need not be counted twice. */
void twr_pin_charge(struct twr_pin *pin, bool charged);

#endif /* TWR_PIN_H */
