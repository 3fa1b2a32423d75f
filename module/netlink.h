/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TWR_NETLINK_H
#define TWR_NETLINK_H

#include "uapi/twinrail_netlink.h"
#include "uapi/twinrail_ring.h"

int twr_netlink_init(void);
void twr_netlink_exit(void);

bool twr_netlink_attached(void);

/* These may sleep to allocate, never wait for a reader, and drop what cannot be sent. */
void twr_netlink_control(u64 peer, const void *message, size_t length);
void twr_netlink_half_event(enum twr_event event, const char *device);
void twr_netlink_rail_failed(u64 peer, u8 rail, enum twr_fault fault);

#endif /* TWR_NETLINK_H */
