/* SPDX-License-Identifier: MIT */
/* Orders to relay, from a tunnel's end to the nodes on its route. The end repeats lost ones. */
#ifndef TWR_RELAY_ORDER_H
#define TWR_RELAY_ORDER_H

#include "edge.h"
#include "peer.h"

void twr_relay_request(struct twr_node *node, int client, struct twr_unpacker *request);
void twr_relay_receive(struct twr_node *node, struct twr_peer *peer, struct twr_message *message);

#endif /* TWR_RELAY_ORDER_H */
