/* SPDX-License-Identifier: MIT */
/* The other members of the cluster: how they are reached, named, and kept in the module. */
#ifndef TWR_PEER_H
#define TWR_PEER_H

#include "rail.h"

#define TWR_HELLO_MS 1000
#define TWR_SILENT_MS 5000

/* One local half hearing the like half of one of the peer's ports. */
struct twr_hearing {
	uint64_t counter; /* of the latest hello; zero if there has been none in this run */
	uint64_t fresh_until;
	bool ever;
};

struct twr_peer {
	uint64_t id;
	char host
		[TWR_HOST_SIZE]; /* empty until it has been heard or adopted; it is hidden till then */
	char name[TWR_NAME_SIZE];
	bool installed; /* the module has it, under this name */
	uint64_t heard_at;

	bool verified; /* @run has answered a challenge */
	uint8_t run[TWR_NONCE_SIZE];
	uint8_t challenge[TWR_NONCE_SIZE];
	uint64_t challenge_at;
	struct twr_window window;

	struct twr_half halves[TWR_HALVES]; /* in its own order */
	uint64_t half_counters[TWR_HALVES];
	struct twr_hearing hearings[TWR_HALVES][TWR_PORTS];
	struct twr_rails rails;
	uint64_t counted; /* the latest census that it has answered */
};

/* Those that are not hidden. */
#define twr_for_each_peer(peer, node)                                    \
	for (struct twr_peer *const *peer##_at = (node)->peers, *(peer); \
	     ((peer) = twr_peer_next(node, &peer##_at)); peer##_at++)
struct twr_peer *twr_peer_next(const struct twr_node *node, struct twr_peer *const **at);

struct twr_peer *twr_peer_find(const struct twr_node *node, uint64_t id);
/* Finds or adds. NULL if there is no room. */
struct twr_peer *twr_peer_get(struct twr_node *node, uint64_t id);
/* Also takes it out of the module, if it is there and @uninstall. */
void twr_peer_forget(struct twr_node *node, struct twr_peer *peer, bool uninstall);
/* Its name, or a phrase in place of one. */
const char *twr_peer_name(const struct twr_node *node, uint64_t id);

bool twr_peer_is_silent(const struct twr_node *node, const struct twr_peer *peer);
/* A mask of the local ports on which it has been heard. */
unsigned int twr_peer_ports(const struct twr_peer *peer);
/* The half at the far end of a hearing. */
const struct twr_half *twr_peer_half(const struct twr_peer *peer, unsigned int half,
				     unsigned int port);

/* Sends one frame on every way that leads to @peer, which takes the first copy to arrive. */
void twr_peer_send(struct twr_node *node, const struct twr_peer *peer, enum twr_frame_type type,
		   const struct twr_packer *body);

/* Makes @text fit for a name: letters, digits and "._-". */
void twr_host_clean(char host[TWR_HOST_SIZE], const char *text);
/* Settles the names, and keeps the module in step. */
void twr_peers_turn(struct twr_node *node);
void twr_peers_adopt(struct twr_node *node);

#endif /* TWR_PEER_H */
