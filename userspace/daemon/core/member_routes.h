/* SPDX-License-Identifier: MIT */
/* The IP routes to the other members' cluster addresses, as they follow from the map. */
#ifndef TWR_DAEMON_CORE_MEMBER_ROUTES_H
#define TWR_DAEMON_CORE_MEMBER_ROUTES_H

#include "peer.h"
#include "routing/routing.h"

/* Whether a rail to @neighbour has IPv4 addresses at both ends. */
bool twr_member_routes_can_use(const struct twr_node *node, const struct twr_peer *neighbour);
/* Fills in @routing, and tells each peer whether it has a route there. */
void twr_member_routes_choose(struct twr_node *node, struct twr_routing *routing);

#endif /* TWR_DAEMON_CORE_MEMBER_ROUTES_H */
