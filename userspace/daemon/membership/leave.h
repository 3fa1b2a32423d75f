/* SPDX-License-Identifier: MIT */
/*
 * Leaving a cluster. The node makes sure that no job runs, and erases its state, so that a crash
 * leaves it in or out. Then it tells its neighbours until one confirms. That one tells the rest.
 */
#ifndef TWR_DAEMON_MEMBERSHIP_LEAVE_H
#define TWR_DAEMON_MEMBERSHIP_LEAVE_H

#include "daemon/core/peer.h"

void twr_leave_request(struct twr_node *node, int client, const struct twr_daemon_request *request);
/* TWR_FRAME_LEAVE and TWR_FRAME_FAREWELL. */
void twr_leave_receive(struct twr_node *node, struct twr_peer *peer, struct twr_message *message);
/* Answers a node that has left, however often it says so. */
void twr_leave_confirm(struct twr_node *node, const struct twr_message *message);
void twr_leave_turn(struct twr_node *node);

#endif /* TWR_DAEMON_MEMBERSHIP_LEAVE_H */
