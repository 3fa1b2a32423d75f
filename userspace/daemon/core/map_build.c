// SPDX-License-Identifier: MIT
#include "map_build.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ALL_PORTS (TWR_MAX_NODES * TWR_MAP_PORTS)
#define SLOTS (4 * TWR_MAX_NODES)

struct draft {
	struct twr_map *map;
	uint8_t slots[SLOTS]; /* a hash table from an id to its index, plus one */
	uint16_t ways[TWR_MAX_NODES][TWR_MAX_NODES];
	uint8_t rails[TWR_MAX_NODES][TWR_MAX_NODES];
	uint8_t parents[ALL_PORTS]; /* a forest, with a tree for each segment */
	bool joined[ALL_PORTS];
};

static int compare_entries(const void *left, const void *right)
{
	const struct twr_map_entry *a = left, *b = right;
	int order = strverscmp(a->name, b->name);

	return order ? order : (a->id > b->id) - (a->id < b->id);
}

static uint8_t *slot_of(struct draft *draft, uint64_t id)
{
	unsigned int at = id % (uint64_t)SLOTS;

	while (draft->slots[at] && draft->map->nodes[draft->slots[at] - 1].id != id)
		at = (at + 1) % SLOTS;
	return &draft->slots[at];
}

static void take_advert(struct draft *draft, unsigned int index, const struct twr_advert *advert)
{
	struct twr_advert_fields fields;

	twr_advert_read(advert, &fields);
	draft->map->nodes[index].ports = fields.ports;
	draft->map->nodes[index].live_ports = fields.live_ports;
	for (unsigned int i = 0; i < fields.count; i++) {
		unsigned int other = *slot_of(draft, fields.links[i].id);

		if (!other-- || other == index)
			continue;
		draft->ways[index][other] = fields.links[i].ways;
		draft->rails[index][other] = fields.links[i].rails;
	}
}

static unsigned int root_of(const struct draft *draft, unsigned int port)
{
	while (draft->parents[port] != port)
		port = draft->parents[port];
	return port;
}

static void join_ports(struct draft *draft, unsigned int a, unsigned int b)
{
	unsigned int one = root_of(draft, a), two = root_of(draft, b);

	draft->joined[a] = true;
	draft->joined[b] = true;
	draft->parents[one < two ? two : one] = one < two ? one : two;
}

static void link_nodes(struct draft *draft, unsigned int a, unsigned int b)
{
	unsigned int ways = draft->ways[a][b] & twr_ways_mirror(draft->ways[b][a]);
	uint8_t rails = draft->rails[a][b] & draft->rails[b][a];

	if (!ways)
		return;
	draft->map->links[a][b] = (struct twr_map_link){ twr_ways_ports(ways), rails };
	draft->map->links[b][a] =
		(struct twr_map_link){ twr_ways_ports(twr_ways_mirror(ways)), rails };
	for (; ways; ways &= ways - 1) {
		unsigned int way = __builtin_ctz(ways);

		join_ports(draft, a * TWR_MAP_PORTS + way / TWR_MAP_PORTS,
			   b * TWR_MAP_PORTS + way % TWR_MAP_PORTS);
	}
}

/* A tree's root is its lowest port, so it has its number before the others need it. */
static void number_segments(const struct draft *draft)
{
	struct twr_map_node *nodes = draft->map->nodes;
	unsigned int last = 0;

	for (unsigned int port = 0; port < ALL_PORTS; port++) {
		unsigned int root = root_of(draft, port);
		uint8_t *segment = &nodes[port / TWR_MAP_PORTS].segments[port % TWR_MAP_PORTS];

		if (root != port)
			*segment = nodes[root / TWR_MAP_PORTS].segments[root % TWR_MAP_PORTS];
		else if (draft->joined[port])
			*segment = ++last;
	}
}

void twr_map_build(struct twr_map *map, struct twr_map_entry *entries, unsigned int count)
{
	struct draft draft = { .map = map };
	uint64_t self = entries[0].id;

	memset(map, 0, sizeof(*map));
	map->count = count;
	qsort(entries, count, sizeof(*entries), compare_entries);
	for (unsigned int i = 0; i < count; i++) {
		map->nodes[i].id = entries[i].id;
		snprintf(map->nodes[i].name, TWR_NAME_SIZE, "%s", entries[i].name);
		*slot_of(&draft, entries[i].id) = i + 1;
	}
	map->self = *slot_of(&draft, self) - 1;
	for (unsigned int port = 0; port < ALL_PORTS; port++)
		draft.parents[port] = port;
	for (unsigned int a = 0; a < count; a++) {
		take_advert(&draft, a, entries[a].advert);
		for (unsigned int b = 0; b < a; b++)
			link_nodes(&draft, a, b);
	}
	number_segments(&draft);
}
