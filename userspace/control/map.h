/* SPDX-License-Identifier: MIT */
/*
 * The map of a cluster: its members, and the cables and switches between them. Every member
 * arrives at the same one, soon after any change. A node is known by its index in @nodes.
 */
#ifndef TWR_CONTROL_MAP_H
#define TWR_CONTROL_MAP_H

#include <twinrail.h>

#include "base/pack.h"

#define TWR_MAX_NODES 64
#define TWR_MAP_PORTS (TWR_PEER_RAILS / 2)
#define TWR_NO_ROUTE 0xff

struct twr_map_node {
	uint64_t id;
	char name[TWR_NAME_SIZE];
	uint8_t ports, live_ports; /* masks: those that are there, and those with a link */
	/* Ports with one number share a cable or a switch. Zero where no member is heard. */
	uint8_t segments[TWR_MAP_PORTS];
};

/* All zeros unless each of the two nodes hears the other, which makes them neighbours. */
struct twr_map_link {
	uint8_t ports; /* a mask of the first node's ports that lead to the second */
	uint8_t rails; /* a mask of the ids of the rails that are up */
};

struct twr_map {
	unsigned int count, self;
	struct twr_map_node nodes[TWR_MAX_NODES]; /* by name; also members that are out of reach */
	struct twr_map_link links[TWR_MAX_NODES][TWR_MAX_NODES];
};

/* Which links a route may take. */
enum twr_map_over {
	TWR_OVER_CABLES, /* any, as the daemons' frames do */
	TWR_OVER_RAILS, /* those with a rail up, as data must */
};

/* Asks the daemon; needs no root. A node in no cluster is alone on its map. 0 or -errno. */
int twr_daemon_map(struct twr_map *map);

/* The rest are pure. */

/* An index, or -1. */
int twr_map_find(const struct twr_map *map, const char *name);
int twr_map_find_id(const struct twr_map *map, uint64_t id);

/* Fills in the hops from @from to each node: 0 for itself, 1 for a neighbour, or TWR_NO_ROUTE. */
void twr_map_hops(const struct twr_map *map, unsigned int from, enum twr_map_over over,
		  uint8_t hops[TWR_MAX_NODES]);
/*
 * Fills @route with a shortest one, from @from at [0] to @to at [hops], and returns the hops, or
 * -1 if there is none. The route back is the same one, reversed.
 */
int twr_map_route(const struct twr_map *map, unsigned int from, unsigned int to,
		  enum twr_map_over over, uint8_t route[TWR_MAX_NODES]);

/* How many ports are on @segment: two for a cable, and more for a switch. */
unsigned int twr_map_segment_size(const struct twr_map *map, unsigned int segment);
/* Of the nodes that @self reaches: single, pair, dual, ring, line, switch or mixed. */
const char *twr_map_topology(const struct twr_map *map);

void twr_map_pack(struct twr_packer *out, const struct twr_map *map);
bool twr_map_unpack(struct twr_unpacker *in, struct twr_map *map);

#endif /* TWR_CONTROL_MAP_H */
