// SPDX-License-Identifier: GPL-2.0
/*
 * Twinrail bonds the two PCIe halves of a ConnectX port into one RDMA channel.
 *
 * There are four locks, taken in this order:
 *
 *   domain->lock       one domain's set-up calls, which a page fault may stall for ever
 *   domain->nic_lock   all that the domain has on any half. A set-up call lets go of it to fault
 *                      pages in. Removing a half takes each domain's in turn.
 *   channel->lock      one channel's queue pairs, across commands to the NIC's firmware
 *   the engine lock    the engine, the peers and the halves. It is a spinlock that the poller holds
 *                      while it works, so whoever else takes it must be brief.
 *
 * Of these, only the last is shared between users. quota.c has a brief one of its own.
 */
#include <linux/module.h>
#include <net/genetlink.h>

#include "device.h"
#include "half.h"
#include "netlink.h"
#include "ops.h"
#include "peer.h"
#include "poller.h"
#include "quota.h"

static int __init twr_init(void)
{
	int error;

	error = twr_ops_init();
	if (error)
		return error;
	error = twr_poller_init(&twr_ops);
	if (error)
		goto stop_ops;
	error = twr_netlink_init();
	if (error)
		goto stop_poller;
	error = twr_halves_init();
	if (error)
		goto stop_netlink;
	error = twr_device_init();
	if (error)
		goto stop_halves;
	return 0;

stop_halves:
	twr_halves_exit();
stop_netlink:
	twr_netlink_exit();
	twr_peers_exit();
stop_poller:
	twr_poller_exit();
stop_ops:
	twr_ops_exit();
	return error;
}

static void __exit twr_exit(void)
{
	twr_device_exit();
	twr_halves_exit();
	twr_netlink_exit();
	twr_peers_exit();
	twr_poller_exit();
	twr_ops_exit();
	twr_quota_check_empty();
}

module_init(twr_init);
module_exit(twr_exit);

MODULE_DESCRIPTION("Bonded RDMA channels with memory doorbells");
MODULE_LICENSE("GPL");
MODULE_ALIAS_GENL_FAMILY(TWR_GENL_NAME);
