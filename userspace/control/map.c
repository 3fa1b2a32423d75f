// SPDX-License-Identifier: MIT
#include "map.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "protocol.h"

int twr_map_find(const struct twr_map *map, const char *name)
{
	for (unsigned int i = 0; i < map->count; i++) {
		if (!strcmp(map->nodes[i].name, name))
			return (int)i;
	}
	return -1;
}

int twr_map_find_id(const struct twr_map *map, uint64_t id)
{
	for (unsigned int i = 0; i < map->count; i++) {
		if (map->nodes[i].id == id)
			return (int)i;
	}
	return -1;
}

static bool linked(const struct twr_map *map, unsigned int a, unsigned int b,
		   enum twr_map_over over)
{
	return over == TWR_OVER_RAILS ? map->links[a][b].rails : map->links[a][b].ports;
}

void twr_map_hops(const struct twr_map *map, unsigned int from, enum twr_map_over over,
		  uint8_t hops[TWR_MAX_NODES])
{
	uint8_t queue[TWR_MAX_NODES] = { from };
	unsigned int found = 1;

	memset(hops, TWR_NO_ROUTE, TWR_MAX_NODES);
	hops[from] = 0;
	for (unsigned int next = 0; next < found && found < map->count; next++) {
		for (unsigned int to = 0; to < map->count; to++) {
			if (hops[to] == TWR_NO_ROUTE && linked(map, queue[next], to, over)) {
				hops[to] = hops[queue[next]] + 1;
				queue[found++] = to;
			}
		}
	}
}

/*
 * The walk always starts at the lower index, so that both ends find one route. Where there is a
 * choice, odd starts take the last and even ones the first, which spreads a ring's opposite pairs.
 */
int twr_map_route(const struct twr_map *map, unsigned int from, unsigned int to,
		  enum twr_map_over over, uint8_t route[TWR_MAX_NODES])
{
	unsigned int start = from < to ? from : to, at = start, length;
	uint8_t left[TWR_MAX_NODES];

	twr_map_hops(map, from < to ? to : from, over, left);
	length = left[start];
	if (length == TWR_NO_ROUTE)
		return -1;
	for (unsigned int step = 0; step <= length; step++) {
		route[from < to ? step : length - step] = at;
		for (unsigned int i = 0; i < map->count; i++) {
			unsigned int next = start % 2 ? map->count - 1 - i : i;

			if (left[next] + 1 == left[at] && linked(map, next, at, over)) {
				at = next;
				break;
			}
		}
	}
	return (int)length;
}

unsigned int twr_map_segment_size(const struct twr_map *map, unsigned int segment)
{
	unsigned int size = 0;

	for (unsigned int i = 0; i < map->count; i++) {
		for (unsigned int port = 0; port < TWR_MAP_PORTS; port++)
			size += map->nodes[i].segments[port] == segment;
	}
	return size;
}

/* A switch with two ports in use cannot be told from a cable. */
const char *twr_map_topology(const struct twr_map *map)
{
	unsigned int nodes = 0, links = 0, most = 0, own_ports = 0;
	uint8_t hops[TWR_MAX_NODES];
	bool switched = false;

	twr_map_hops(map, map->self, TWR_OVER_CABLES, hops);
	for (unsigned int a = 0; a < map->count; a++) {
		unsigned int neighbours = 0, used = 0;

		if (hops[a] == TWR_NO_ROUTE)
			continue;
		for (unsigned int b = 0; b < map->count; b++) {
			switched |= used & map->links[a][b].ports;
			used |= map->links[a][b].ports;
			neighbours += linked(map, a, b, TWR_OVER_CABLES);
		}
		nodes++;
		links += neighbours;
		most = neighbours > most ? neighbours : most;
		own_ports = a == map->self ? used : own_ports;
	}
	if (nodes <= 2)
		return nodes == 1 ? "single" : own_ports & (own_ports - 1) ? "dual" : "pair";
	if (switched)
		return links == nodes * (nodes - 1) ? "switch" : "mixed";
	if (most > 2)
		return "mixed";
	return links == 2 * nodes ? "ring" : "line";
}

void twr_map_pack(struct twr_packer *out, const struct twr_map *map)
{
	twr_pack(out, map->count, 2);
	twr_pack(out, map->self, 2);
	for (unsigned int a = 0; a < map->count; a++) {
		const struct twr_map_node *node = &map->nodes[a];
		size_t begin = twr_pack_begin(out);

		twr_pack(out, node->id, 8);
		twr_pack_text(out, node->name);
		twr_pack(out, node->ports, 1);
		twr_pack(out, node->live_ports, 1);
		twr_pack_bytes(out, node->segments, sizeof(node->segments));
		for (unsigned int b = 0; b < map->count; b++) {
			twr_pack(out, map->links[a][b].ports, 1);
			twr_pack(out, map->links[a][b].rails, 1);
		}
		twr_pack_end(out, begin);
	}
}

bool twr_map_unpack(struct twr_unpacker *in, struct twr_map *map)
{
	memset(map, 0, sizeof(*map));
	map->count = twr_unpack(in, 2);
	map->self = twr_unpack(in, 2);
	if (map->count > TWR_MAX_NODES || map->self >= map->count)
		return false;
	for (unsigned int a = 0; a < map->count; a++) {
		struct twr_unpacker record = twr_unpack_record(in);
		struct twr_map_node *node = &map->nodes[a];

		node->id = twr_unpack(&record, 8);
		twr_unpack_text(&record, node->name, sizeof(node->name));
		node->ports = twr_unpack(&record, 1);
		node->live_ports = twr_unpack(&record, 1);
		twr_unpack_bytes(&record, node->segments, sizeof(node->segments));
		for (unsigned int b = 0; b < map->count; b++) {
			map->links[a][b].ports = twr_unpack(&record, 1);
			map->links[a][b].rails = twr_unpack(&record, 1);
		}
		if (record.bad)
			return false;
	}
	return true;
}

int twr_daemon_map(struct twr_map *map)
{
	struct twr_packer reply = { malloc(TWR_STATUS_REPLY_MAX), .size = TWR_STATUS_REPLY_MAX };
	struct twr_packer request = TWR_PACKER(4);
	struct twr_unpacker body;
	int error;

	if (!reply.data)
		return twr_fail(-ENOMEM, "out of memory");
	twr_daemon_ask(&request, TWR_ASK_MAP);
	error = twr_daemon_call(&request, 0, &reply, &body, 0);
	if (!error && !twr_map_unpack(&body, map))
		error = twr_daemon_garbled();
	free(reply.data);
	return error;
}
