// SPDX-License-Identifier: MIT
#include "nodes.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/format.h"
#include "collective/protocol/topology.h"

/* The greeting names the machine by its id, since a host may be any alias. */
void twr_nodes_greet(void)
{
	struct twr_map map;

	dprintf(STDOUT_FILENO, "\n" TWR_AGENT_GREETING "%d %" PRIu64 "\n", TWR_AGENT_VERSION,
		twr_daemon_map(&map) ? 0 : map.nodes[map.self].id);
}

/* A member is reached as set-up reached it. */
static int open_member(struct twr_remote *remote, const char *name, const char *subcommand)
{
	twr_auto_words ways = { 0 };
	twr_auto_free char *text;
	const char *host;

	if (!twr_file_load(TWR_HOSTS_FILE, TWR_LARGEST_FILE, &text))
		twr_words_split(&ways, text, "\n");
	host = twr_env_get(&ways, name);
	return host && *host ? twr_remote_open(remote, host, subcommand) :
			       twr_remote_open_by_name(remote, name, subcommand);
}

static bool has_member(const struct twr_nodes *nodes, int member)
{
	twr_for_each(node, nodes->of, nodes->count) {
		if (member >= 0 && node->member == member)
			return true;
	}
	return false;
}

/* @member is the one that @host should lead to, or -1. */
static int add(struct twr_nodes *nodes, const char *subcommand, const char *host, int member)
{
	struct twr_reached *node = &nodes->of[nodes->count];
	const struct twr_map *map = &nodes->map;
	uint64_t id;
	int error;

	if (has_member(nodes, member))
		return 0;
	if (nodes->count == TWR_MAX_NODES)
		return twr_fail(-E2BIG, "there may be at most %d nodes", TWR_MAX_NODES);
	if (member < 0 || member == (int)map->self)
		error = twr_remote_open(&node->remote, member < 0 ? host : "", subcommand);
	else
		error = open_member(&node->remote, host, subcommand);
	if (error)
		return twr_fail(error, "%s: %s", host, twr_last_error());
	id = strtoull(node->remote.machine, NULL, 10);
	node->member = id ? twr_map_find_id(map, id) : member;
	twr_print(node->name, "%s", node->member < 0 ? host : map->nodes[node->member].name);
	if (member >= 0 && node->member != member)
		error = twr_fail(-ENXIO, "%s: ssh to %s reaches another machine", host,
				 node->remote.host);
	if (error || has_member(nodes, node->member))
		twr_remote_close(&node->remote);
	else
		nodes->count++;
	return error;
}

/* The order is the one that the collectives would find, turned so that the first node stays first. */
static void follow_cables(struct twr_nodes *nodes)
{
	struct twr_reached found[TWR_MAX_RANKS];
	uint16_t near[TWR_MAX_RANKS] = { 0 };
	unsigned int count = nodes->count, first = 0;
	struct twr_topology topology;

	if (count > TWR_MAX_RANKS)
		return;
	memcpy(found, nodes->of, count * sizeof(*found));
	for (unsigned int a = 0; a < count; a++) {
		if (found[a].member < 0)
			return;
		for (unsigned int b = 0; b < a; b++) {
			bool cabled = nodes->map.links[found[a].member][found[b].member].ports;

			near[a] |= cabled << b;
			near[b] |= cabled << a;
		}
	}
	topology = twr_topology_find(near, count);
	while (topology.order[first])
		first++;
	/* From the far end of a line, the cables lead backwards. */
	for (unsigned int i = 0; i < count; i++)
		nodes->of[i] =
			found[topology.order[first == count - 1 ? first - i : (first + i) % count]];
}

int twr_nodes_open(struct twr_nodes *nodes, const char *subcommand, const struct twr_words *hosts,
		   bool takes_part)
{
	struct twr_map *map = &nodes->map;
	twr_auto_words tried = { 0 };
	int error = twr_daemon_map(map);

	nodes->count = 0;
	if (error && (takes_part || !hosts->count))
		return error;
	if (error)
		map->count = 0;
	if (takes_part) {
		nodes->of[nodes->count++] =
			(struct twr_reached){ .member = (int)map->self,
					      .remote = { .to = -1, .from = -1, .errors = -1 } };
		twr_print(nodes->of->name, "%s", map->nodes[map->self].name);
	}
	error = hosts->count ? 0 :
			       add(nodes, subcommand, map->nodes[map->self].name, (int)map->self);
	for (unsigned int i = 0; !error && !hosts->count && i < map->count; i++)
		error = add(nodes, subcommand, map->nodes[i].name, (int)i);
	twr_for_each_word(host, hosts) {
		if (!error && !twr_words_have(&tried, *host))
			error = add(nodes, subcommand, *host, twr_map_find(map, *host));
		twr_words_add(&tried, *host);
	}
	if (!error)
		follow_cables(nodes);
	return error;
}

void twr_nodes_close(struct twr_nodes *nodes)
{
	twr_for_each(node, nodes->of, nodes->count)
		twr_release_fd(&node->remote.to);
	while (nodes->count)
		twr_remote_close(&nodes->of[--nodes->count].remote);
}
