/* SPDX-License-Identifier: MIT */
/*
 * Telling a member's live frames from recorded ones, and a live member from one that has gone.
 *
 * A frame counts only if its run has answered our challenge, and its counter is new since that
 * answer. A challenge is used once, so a restart of either daemon voids all that was recorded.
 */
#ifndef TWR_DAEMON_DISCOVERY_LIVENESS_H
#define TWR_DAEMON_DISCOVERY_LIVENESS_H

#include "daemon/core/peer.h"

/* Takes an authentic frame. Returns its sender if it is live and is not one of discovery's own. */
struct twr_peer *twr_discovery_admit(struct twr_node *node, struct twr_message *message);
/* Challenges the distant members, and pings those that owe a sign of life. */
void twr_discovery_turn(struct twr_node *node);

#endif /* TWR_DAEMON_DISCOVERY_LIVENESS_H */
