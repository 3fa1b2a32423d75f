/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TWR_HALF_H
#define TWR_HALF_H

#include <rdma/ib_verbs.h>

/* Each PCIe function of a ConnectX is a device with one port. */
#define TWR_PORT 1

struct twr_mod_half {
	struct ib_device *device;
	u8 index; /* below TWR_ENG_HALVES */
	struct ib_event_handler events;
	ktime_t arrived;

	/* Under the engine lock: */
	bool down; /* it has no link */
	bool gone; /* it is being removed, and has no rails */
};

int twr_halves_init(void);
void twr_halves_exit(void);

/* NULL if it is gone. The caller holds a domain's nic_lock, and the half lasts for as long. */
struct twr_mod_half *twr_half_at(unsigned int index);
/* The same, with the engine lock. */
struct twr_mod_half *twr_half_named(const char *name);
/* Sleeps until its driver can register memory. -ENOLINK if the half goes first, or -EINTR. */
int twr_half_await_driver(const struct twr_mod_half *half);

#endif /* TWR_HALF_H */
