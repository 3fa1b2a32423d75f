/* SPDX-License-Identifier: MIT */
/* What set-up asks of the kernel beyond facts/net.h. An int is 0 or -errno, with its text set. */
#ifndef TWR_SETUP_AGENT_NETLINK_H
#define TWR_SETUP_AGENT_NETLINK_H

#include "facts/net.h"

int twr_link_set_up(const struct twr_net_link *link, bool up);
int twr_link_set_mtu(const struct twr_net_link *link, uint32_t mtu);
/* That it is there already, or gone already, is no error. */
int twr_link_set_address(const struct twr_net_link *link, const struct twr_prefix *address,
			 bool wanted);
/* @path is below /proc/sys. A setting that the kernel lacks reads as zero, and stays so. */
unsigned int twr_sysctl(const char *path);
void twr_set_sysctl(const char *path, unsigned int value);
/* A setting under net.@family.conf, likewise. */
unsigned int twr_link_sysctl(const char *netdev, const char *family, const char *name);
void twr_link_set_sysctl(const char *netdev, const char *family, const char *name,
			 unsigned int value);

/* Names a program or a driver, other than Twinrail's own, that is connected over @device. */
bool twr_rdma_user(const char *device, char *who, size_t size);

#endif /* TWR_SETUP_AGENT_NETLINK_H */
