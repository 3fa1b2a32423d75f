// SPDX-License-Identifier: MIT
#include "member_routes.h"

#include <string.h>

#include "facts/net.h"

static uint32_t address_at(const struct twr_node *node, unsigned int index)
{
	const struct twr_peer *peer = twr_peer_find(node, node->map.nodes[index].id);

	return index == node->map.self ? node->address : peer ? peer->address : 0;
}

/* Of two members with one address, every node takes the same one. */
static bool takes_part(const struct twr_node *node, const uint32_t *addresses, unsigned int index)
{
	for (unsigned int i = 0; i < index; i++) {
		if (addresses[i] == addresses[index])
			return false;
	}
	return node->address &&
	       twr_routing_subnet(addresses[index]) == twr_routing_subnet(node->address);
}

/* A rail keeps its link-local GID when an IPv4 address comes later. Zero if there is none. */
static uint32_t far_address(const struct twr_peer *peer, const struct twr_path_end *far)
{
	const uint8_t *gid = far->gid;
	struct twr_prefix address;

	twr_for_each(half, peer->halves, TWR_HALVES) {
		if (!memcmp(half->mac, far->mac, TWR_MAC_SIZE))
			gid = half->gids[TWR_GID_IPV4].raw;
	}
	address = twr_gid_ipv4(gid);
	return twr_gid_kind(gid) == TWR_GID_IPV4 ? twr_ipv4_number(&address) : 0;
}

/* One for each rail to @neighbour that has IPv4 addresses at both ends. */
static void add_hops(struct twr_member_route *route, const struct twr_node *node,
		     const struct twr_peer *neighbour)
{
	twr_for_each(half, node->ports.halves, TWR_HALVES) {
		if (!half->active || twr_gid_kind(half->gids[TWR_GID_IPV4].raw) != TWR_GID_IPV4)
			continue;
		twr_for_each(rail, neighbour->rails.of, TWR_PEER_RAILS) {
			uint32_t via = far_address(neighbour, &rail->mine.path.remote);

			if (via && rail->mine.usable && !strcmp(rail->device, half->device)) {
				route->hops[route->count++] =
					(struct twr_next_hop){ half->ifindex, via };
				break;
			}
		}
	}
}

bool twr_member_routes_can_use(const struct twr_node *node, const struct twr_peer *neighbour)
{
	struct twr_member_route route = { 0 };

	add_hops(&route, node, neighbour);
	return route.count;
}

static void cut(struct twr_map *map, unsigned int a, unsigned int b)
{
	map->links[a][b].rails = map->links[b][a].rails = 0;
}

/* Such as a cable that was added after set-up. */
static void cut_links_without_ipv4(struct twr_map *map, const struct twr_node *node,
				   unsigned int index)
{
	const struct twr_peer *peer = twr_peer_find(node, map->nodes[index].id);
	struct twr_advert_fields fields;

	twr_advert_read(peer ? &peer->advert : &node->advert, &fields);
	for (unsigned int i = 0; i < fields.count; i++) {
		int other = fields.without_ipv4 >> i & 1 ?
				    twr_map_find_id(map, fields.links[i].id) :
				    -1;

		if (other >= 0)
			cut(map, index, other);
	}
}

/*
 * All members have one map, so each hop is a step nearer, and an answer takes the same cables back,
 * as a strict rp_filter demands. A neighbour whose daemon is down has left the map, but its kernel
 * still answers. It keeps its direct route, which cannot be part of a loop.
 */
void twr_member_routes_choose(struct twr_node *node, struct twr_routing *routing)
{
	uint32_t addresses[TWR_MAX_NODES];
	struct twr_map map = node->map;
	uint8_t way[TWR_MAX_NODES];

	memset(routing, 0, sizeof(*routing));
	routing->address = node->address;
	for (unsigned int i = 0; i < TWR_HALVES; i++)
		twr_print(routing->halves[i], "%s", node->ports.halves[i].netdev);
	for (unsigned int i = 0; i < map.count; i++) {
		addresses[i] = address_at(node, i);
		cut_links_without_ipv4(&map, node, i);
		if (takes_part(node, addresses, i))
			continue;
		/* A node that takes no part forwards nothing. */
		for (unsigned int other = 0; other < map.count; other++)
			cut(&map, i, other);
	}
	for (unsigned int i = 0; i < map.count; i++) {
		struct twr_peer *peer = twr_peer_find(node, map.nodes[i].id), *next = peer;
		struct twr_member_route route = { .to = addresses[i] };

		if (!peer)
			continue;
		if (twr_map_route(&map, map.self, i, TWR_OVER_RAILS, way) > 0)
			next = twr_peer_find(node, map.nodes[way[1]].id);
		if (next && takes_part(node, addresses, i) && route.to != node->address)
			add_hops(&route, node, next);
		peer->routed = route.count;
		if (route.count)
			routing->routes[routing->count++] = route;
	}
}
