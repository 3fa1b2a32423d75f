/* SPDX-License-Identifier: MIT */
/*
 * How every member comes to hold every advert. A new one is flooded once. A hello carries a digest
 * of all that its sender holds, and neighbours whose digests differ compare notes and fill the gaps.
 */
#ifndef TWR_DAEMON_DISCOVERY_GOSSIP_H
#define TWR_DAEMON_DISCOVERY_GOSSIP_H

#include "daemon/core/peer.h"

/* Of the adverts and of the departures. */
uint64_t twr_gossip_digest(struct twr_node *node);
/* A neighbour has said what its digest is. */
void twr_gossip_compare(struct twr_node *node, struct twr_peer *peer, uint64_t digest);
/* Keeps the adverts, but lets any that their owners write from now on replace them. */
void twr_gossip_start_over(struct twr_node *node);

void twr_gossip_receive_advert(struct twr_node *node, struct twr_peer *peer,
			       struct twr_message *message);
void twr_gossip_receive_summary(struct twr_node *node, struct twr_peer *peer,
				struct twr_message *message);
void twr_gossip_turn(struct twr_node *node);

#endif /* TWR_DAEMON_DISCOVERY_GOSSIP_H */
