/* SPDX-License-Identifier: MIT */
/*
 * Rotating the cluster's key. It spreads from neighbour to neighbour: whoever hears a member with
 * an older key offers it the newer one, boxed to that member's pinned public key, together with
 * the list of members. So the key also reaches a member that was off, once that member is back.
 *
 * Two keys that were made apart from each other are both replaced by a third, for the members that
 * are on both lists.
 */
#ifndef TWR_DAEMON_MEMBERSHIP_REKEY_H
#define TWR_DAEMON_MEMBERSHIP_REKEY_H

#include "daemon/core/peer.h"
#include "daemon/discovery/non_member.h"

/* Makes and saves a key for all but @without, which may be NULL. Returns 0 or -errno. */
int twr_rekey_start(struct twr_node *node, const struct twr_peer *without);
/* @non_member, which may be NULL, has sent the hello in @message. */
void twr_rekey_offer(struct twr_node *node, const struct twr_non_member *non_member,
		     const struct twr_message *message);
/* TWR_FRAME_REKEY, which it authenticates itself. */
void twr_rekey_receive(struct twr_node *node, struct twr_message *message);

#endif /* TWR_DAEMON_MEMBERSHIP_REKEY_H */
