/* SPDX-License-Identifier: MIT */
/*
 * Each half broadcasts hellos: at once after any change, and otherwise every second, or less often
 * where so many nodes share a switch that the sum of them would be more than a trickle.
 */
#ifndef TWR_DAEMON_DISCOVERY_HELLO_H
#define TWR_DAEMON_DISCOVERY_HELLO_H

#include "daemon/core/peer.h"

#define TWR_HURRY_MS 50

struct twr_hello {
	char host[TWR_HOST_SIZE];
	unsigned int place;
	struct twr_half half;
	unsigned int period; /* until the sender's next one, at the latest */
	unsigned int wish; /* the period that it asks of its neighbours */
	uint64_t digest;
	uint32_t epoch;
	int save_error;
};

bool twr_hello_unpack(const struct twr_message *message, struct twr_hello *hello);
/* One from a member's present run. */
void twr_hello_take(struct twr_node *node, struct twr_peer *peer, struct twr_message *message);
/* Sends the next ones soon. */
void twr_hello_hurry(struct twr_node *node);
void twr_hello_turn(struct twr_node *node);

#endif /* TWR_DAEMON_DISCOVERY_HELLO_H */
