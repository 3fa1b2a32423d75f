/* SPDX-License-Identifier: MIT */
/* The other members of the cluster: what is known of each, and whether it is heard. */
#ifndef TWR_DAEMON_CORE_PEER_H
#define TWR_DAEMON_CORE_PEER_H

#include "io.h"
#include "rail_state.h"

#define TWR_HELLO_MS 1000
#define TWR_SILENT_MS 5000

/* For a node whose hellos are @period apart: how long one counts, and when it is silent. */
static inline unsigned int twr_fresh_ms(unsigned int period)
{
	return 3 * period + period / 2;
}

static inline unsigned int twr_silence_ms(unsigned int period)
{
	return twr_fresh_ms(period) > TWR_SILENT_MS ? twr_fresh_ms(period) : TWR_SILENT_MS;
}

/* One local half hearing the like half of one of the peer's ports. */
struct twr_hearing {
	uint64_t counter; /* of the latest hello; zero if there has been none in this run */
	uint64_t fresh_until;
	bool ever;
};

struct twr_peer {
	uint64_t id;
	char host[TWR_HOST_SIZE]; /* it is hidden for as long as this is empty */
	char name[TWR_NAME_SIZE];
	bool installed; /* the module has it, under this name */
	uint8_t public_key[TWR_KEY_SIZE]; /* zeros until it is pinned */
	uint8_t traffic_class; /* as set on it */
	uint32_t address; /* its cluster address, or zero */
	bool routed; /* this node has a route to that */
	uint64_t offer_at; /* of a new key */

	uint64_t heard_at;
	uint64_t awaited_since; /* a frame went to it then, and none has come back; or zero */
	uint64_t ping_at;
	uint64_t arp_at, arp_until; /* the next request, and how long the last reply counts */
	unsigned int period, wish; /* as in its hellos */

	struct twr_advert advert;
	uint8_t advertised_run[TWR_NONCE_SIZE]; /* how the restart of a distant member shows */
	uint64_t digest; /* from its hellos, while it differs from ours; otherwise zero */
	uint64_t compared_at;

	uint16_t ways; /* each TWR_WAY() on which it is heard now */
	bool reachable; /* the map has a route to it */
	uint8_t hops; /* on the latest such route: 1 for a neighbour, and 0 if there never was one */
	uint64_t via; /* the neighbour with which that route starts, once it has been looked up */

	bool verified; /* @run has answered a challenge */
	uint8_t run[TWR_NONCE_SIZE];
	struct twr_rivalry rivalry;
	uint8_t challenge[TWR_NONCE_SIZE];
	uint64_t challenge_at;
	uint64_t answered; /* the counter of its latest challenge, which comes on each half */
	struct twr_replay_window window;
	uint64_t settled, settling, settle_at; /* the first is a counter of some time ago */

	struct twr_half halves[TWR_HALVES]; /* in its own order */
	uint64_t half_counters[TWR_HALVES];
	struct twr_hearing hearings[TWR_HALVES][TWR_PORTS];
	struct twr_rails rails;
	bool outdated; /* its daemon did not know the last RPC for its counters */
};

/* Those that are not hidden. */
#define twr_for_each_peer(peer, node)           \
	twr_for_each_place(peer, (node)->peers) \
		if (*(peer)->host)

struct twr_peer *twr_peer_find(const struct twr_node *node, uint64_t id);
struct twr_peer *twr_peer_named(const struct twr_node *node, const char *name);
bool twr_has_departed(const struct twr_node *node, uint64_t id);
/* Finds or adds. NULL if there is no room, or if it has left. */
struct twr_peer *twr_peer_get(struct twr_node *node, uint64_t id);
/* Its name, or a phrase in place of one. */
const char *twr_peer_name(const struct twr_node *node, uint64_t id);

void twr_peer_set_host(struct twr_node *node, struct twr_peer *peer, const char *host);

/* A live frame has come from it, or one has gone to it. */
void twr_peer_heard(struct twr_node *node, struct twr_peer *peer);
void twr_peer_await(struct twr_node *node, struct twr_peer *peer);
/* Whether a frame that went to it has had no answer for too long. */
bool twr_peer_is_overdue(const struct twr_node *node, const struct twr_peer *peer);
/* Whether there is no point in waiting for it. */
bool twr_peer_is_silent(const struct twr_node *node, const struct twr_peer *peer);
/* A mask of the local ports on which it has been heard. */
unsigned int twr_peer_ports(const struct twr_peer *peer);
bool twr_peer_has_mac(const struct twr_peer *peer, const uint8_t mac[TWR_MAC_SIZE]);
/* The half at the far end of a hearing. */
const struct twr_half *twr_peer_half(const struct twr_peer *peer, unsigned int half,
				     unsigned int port);

/* The half of a neighbour that our @half hears now, or NULL. */
const struct twr_half *twr_peer_way(const struct twr_node *node, const struct twr_peer *peer,
				    unsigned int half);

/* Makes @text fit for a name: letters, digits and "._-". */
void twr_host_clean(char host[TWR_HOST_SIZE], const char *text);
/* The highest that is set on any member, so that it need be set on only one. */
uint8_t twr_cluster_traffic_class(const struct twr_node *node);

#endif /* TWR_DAEMON_CORE_PEER_H */
