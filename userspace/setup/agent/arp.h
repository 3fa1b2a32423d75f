/* SPDX-License-Identifier: MIT */
/*
 * A port's halves share a cable, and by default Linux answers ARP on any interface for any of its
 * addresses. A half then takes its twin's traffic, unless its arp_ignore is raised.
 */
#ifndef TWR_SETUP_AGENT_ARP_H
#define TWR_SETUP_AGENT_ARP_H

#include "gather.h"

/* Whether the interface answers for addresses that are not its own. */
bool twr_arp_is_loose(const char *netdev);

/* These two return 0 or -errno, with the cause in twr_last_error(). */

/* Adds @netdev, unless it is there. */
int twr_arp_enter(struct twr_arp_halves *halves, const char *netdev);
/* Raises it on each of @halves, and corrects what the peers have learnt of @found's addresses. */
int twr_arp_apply(const struct twr_arp_halves *halves, const struct twr_gathered *found);

void twr_arp_restore(const struct twr_arp_halves *halves);

#endif /* TWR_SETUP_AGENT_ARP_H */
