/* SPDX-License-Identifier: MIT */
/*
 * Rails are agreed and proved in pairs of daemons. The one with the lower id leads: it picks the
 * paths, and a rail's id is the place of its half there. Each end repeats its view of the rails
 * until the other has confirmed it, so nothing depends on one frame.
 */
#ifndef TWR_DAEMON_RAILS_NEGOTIATION_H
#define TWR_DAEMON_RAILS_NEGOTIATION_H

#include "daemon/core/peer.h"

void twr_negotiation_turn(struct twr_node *node, struct twr_peer *peer);
void twr_negotiation_receive(struct twr_node *node, struct twr_peer *peer,
			     struct twr_message *message);
/* The peer's daemon is a new one. */
void twr_negotiation_greet(struct twr_peer *peer);
/* Whether a job that starts now gets all the rails that it can hope for, and at least one. */
bool twr_negotiation_ready(const struct twr_peer *peer);

#endif /* TWR_DAEMON_RAILS_NEGOTIATION_H */
