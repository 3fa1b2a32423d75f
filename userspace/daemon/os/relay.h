/* SPDX-License-Identifier: MIT */
/*
 * The relay: one unprivileged process on a node, which passes the cells of tunnels from one
 * neighbour to the other. It is started by the first order, outlives the daemon, and ends when it
 * has had nothing to relay for a while.
 */
#ifndef TWR_DAEMON_OS_RELAY_H
#define TWR_DAEMON_OS_RELAY_H

#include "daemon/core/node.h"

/* The argument with which twinraild is the relay. Orders come on its standard input. */
#define TWR_RELAY_FLAG "--relay"

/* *@orders leads to the relay, or is zero before there has been one. Returns 0 or -errno. */
int twr_relay_give(int *orders, const struct twr_relay_order *order);
int twr_relay_main(void);

#endif /* TWR_DAEMON_OS_RELAY_H */
