/* SPDX-License-Identifier: MIT */
/*
 * Finding neighbours, and telling a member's live frames from recorded ones.
 *
 * A frame counts only if its run has answered our challenge, and its counter is new since that
 * answer. A challenge is used once, so a restart of either daemon voids all that was recorded.
 */
#ifndef TWR_DISCOVERY_H
#define TWR_DISCOVERY_H

#include "peer.h"

/* A neighbour that is not a member. Nothing that it says can be checked. */
struct twr_stranger {
	uint64_t id;
	char host[TWR_HOST_SIZE];
	uint64_t cluster;
	uint8_t version;
	uint64_t heard_at;
};

void twr_discovery_turn(struct twr_node *node);
/* Sends the next hellos soon. */
void twr_discovery_hurry(struct twr_node *node);
void twr_discovery_stop(struct twr_node *node);

/* A hello that is not a member's, or any frame of another version. */
void twr_discovery_stranger(struct twr_node *node, struct twr_message *message);
void twr_stranger_describe(const struct twr_node *node, const struct twr_stranger *stranger,
			   char *text, size_t size);
/* Takes an authentic frame. Returns its sender if it is live and is not one of discovery's own. */
struct twr_peer *twr_discovery_admit(struct twr_node *node, struct twr_message *message);

#endif /* TWR_DISCOVERY_H */
