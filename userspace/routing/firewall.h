/* SPDX-License-Identifier: MIT */
/*
 * Lets members' addresses through Docker's and ufw's policies of DROP. Only a rule in their own
 * chains can do that, so this runs iptables. Without that program, neither has such a policy.
 * Each call returns 0 or -errno, with the cause in twr_last_error(), and may be repeated.
 */
#ifndef TWR_ROUTING_FIREWALL_H
#define TWR_ROUTING_FIREWALL_H

#include "routing.h"

/* Accepts what comes in on a half, from one member's address to another's. */
int twr_firewall_open(const struct twr_routing *routing);
int twr_firewall_close(void);

#endif /* TWR_ROUTING_FIREWALL_H */
