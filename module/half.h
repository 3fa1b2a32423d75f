/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TWR_HALF_H
#define TWR_HALF_H

#include <linux/rwsem.h>
#include <rdma/ib_verbs.h>

/* Each PCIe function of a ConnectX is a device with one port. */
#define TWR_PORT 1

struct twr_half {
	struct ib_device *device;
	u8 index; /* below TWR_ENG_HALVES */
	bool down; /* under the engine lock: it has no link */
	bool gone; /* it is being removed, and has no rails */
	struct ib_event_handler events;
};

extern struct rw_semaphore twr_halves_rwsem;

int twr_halves_init(void);
void twr_halves_exit(void);

/* The caller holds twr_halves_rwsem or the engine lock; the half lasts for as long. NULL if it is gone. */
struct twr_half *twr_half_at(unsigned int index);
struct twr_half *twr_half_named(const char *name);

#endif /* TWR_HALF_H */
