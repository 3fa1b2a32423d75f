/* SPDX-License-Identifier: MIT */
/* One end of a tunnel: finding its route, having the relays started, and keeping its first leg. */
#ifndef TWR_TUNNEL_H
#define TWR_TUNNEL_H

#include "control/map.h"
#include "leg.h"

struct twr_route {
	unsigned int hops;
	uint64_t nodes[TWR_MAX_NODES]; /* ids, from this node on */
	char next[TWR_NAME_SIZE];
	uint8_t secret[TWR_SECRET_SIZE]; /* of each leg */
};

struct twr_tunnel {
	uint64_t peer;
	uint8_t secret[TWR_SECRET_SIZE]; /* of the channel that it is for */
	struct twr_route route;
	struct twr_leg leg;
	struct twr_region *outbox;
	bool ready; /* a cell has been to the far end, and its receipt has come back */
	uint64_t opened_ns, look_ns;
};

/* Both ends arrive at the same one. Pure; -EHOSTUNREACH if there is none through other nodes. */
int twr_route_plan(struct twr_route *route, const struct twr_map *map, uint64_t peer,
		   const uint8_t secret[TWR_SECRET_SIZE]);

/* Does what is due towards a tunnel that is ready. After an error, close it and go on. */
int twr_tunnel_tend(struct twr_tunnel *tunnel, struct twr_domain *domain, uint64_t now_ns);
void twr_tunnel_close(struct twr_tunnel *tunnel);

/* The next cell to send, or NULL while all are on their way. */
uint8_t *twr_tunnel_free_cell(const struct twr_tunnel *tunnel);

#endif /* TWR_TUNNEL_H */
