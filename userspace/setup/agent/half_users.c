// SPDX-License-Identifier: MIT
#include "half_users.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/error.h"
#include "base/process.h"
#include "routing/routing.h"

#define SSH_PORT 22
/* A VPN takes all traffic with 0.0.0.0/1 and 128.0.0.0/1, and lets narrower routes through. */
#define SHORTEST_SUBNET 8

/* The kernel prints each 32 bits of an address as a number in the machine's byte order. */
static bool parse_address(struct twr_prefix *address, const char *hex)
{
	struct in6_addr words = { 0 };
	size_t count = strlen(hex) / 8;

	if (count != 1 && count != 4)
		return false;
	for (size_t i = 0; i < count; i++) {
		char word[9] = "";

		memcpy(word, hex + 8 * i, 8);
		words.s6_addr32[i] = strtoul(word, NULL, 16);
	}
	if (count == 1 || IN6_IS_ADDR_V4MAPPED(&words)) {
		*address = twr_ipv4(ntohl(words.s6_addr32[count - 1]), 32);
	} else {
		*address = (struct twr_prefix){ .family = AF_INET6, .length = 128 };
		memcpy(address->bytes, &words, sizeof(words));
	}
	return true;
}

bool twr_connection_parse(struct twr_connection *connection, const char *line,
			  unsigned int ssh_port)
{
	unsigned int local_port, remote_port, state;
	char local[33], remote[33];

	if (sscanf(line, "%*d: %32[0-9A-F]:%x %32[0-9A-F]:%x %x", local, &local_port, remote,
		   &remote_port, &state) != 5)
		return false;
	connection->is_ssh =
		local_port == SSH_PORT || remote_port == SSH_PORT || local_port == ssh_port;
	return state == TCP_ESTABLISHED && parse_address(&connection->local, local) &&
	       parse_address(&connection->remote, remote);
}

/* The port of the sshd through which this process was started, if it was. */
static unsigned int find_ssh_port(void)
{
	twr_auto_words env = { 0 };
	const char *space = NULL;

	if (twr_ancestor_environment(&env, "SSH_CONNECTION", NULL))
		space = strrchr(twr_env_get(&env, "SSH_CONNECTION"), ' ');
	return space ? strtoul(space, NULL, 10) : SSH_PORT;
}

static int read_connections(struct twr_half_users *users, const char *path, unsigned int ssh_port)
{
	twr_auto_fclose FILE *file = fopen(path, "re");
	struct twr_connection connection;
	char line[512];

	if (!file)
		return errno == ENOENT ? 0 : twr_fail(-errno, "cannot read %s: %m", path);
	while (fgets(line, sizeof(line), file)) {
		if (twr_connection_parse(&connection, line, ssh_port))
			*twr_grow(users->connections, users->count) = connection;
	}
	return 0;
}

int twr_half_users_read(struct twr_half_users *users)
{
	unsigned int ssh_port = find_ssh_port();

	*users = (struct twr_half_users){ 0 };
	return twr_net_read(&users->net)				  ?:
		       read_connections(users, "/proc/net/tcp", ssh_port) ?:
		       read_connections(users, "/proc/net/tcp6", ssh_port);
}

void twr_half_users_free(struct twr_half_users *users)
{
	twr_net_free(&users->net);
	free(users->connections);
	*users = (struct twr_half_users){ 0 };
}

/* Among equal metrics the kernel takes the one that it lists first. */
const struct twr_net_route *twr_net_default_route(const struct twr_net *net)
{
	const struct twr_net_route *best = NULL;

	twr_for_each(at, net->routes, net->route_count) {
		if (at->to.length || at->table != RT_TABLE_MAIN)
			continue;
		if (!best || (at->to.family == best->to.family ? at->metric < best->metric :
								 at->to.family == AF_INET))
			best = at;
	}
	return best;
}

static enum twr_half_use use_of_address(const struct twr_half_users *users,
					const struct twr_net_address *address)
{
	const struct twr_prefix *prefix = &address->prefix;
	enum twr_half_use use = TWR_USE_NONE;

	if (prefix->family == AF_INET6 && !address->dynamic && !twr_prefix_is_link_local(prefix))
		use = TWR_USE_IPV6;
	twr_for_each(at, users->connections, users->count) {
		if (at->local.family != prefix->family ||
		    memcmp(at->local.bytes, prefix->bytes, sizeof(prefix->bytes)) != 0)
			continue;
		if (at->is_ssh)
			return TWR_USE_SSH;
		use = use ? use : TWR_USE_CONNECTION;
	}
	return use;
}

static enum twr_half_use use_of_addresses(const struct twr_half_users *users, uint32_t ifindex)
{
	enum twr_half_use use = TWR_USE_NONE;

	twr_for_each(at, users->net.addresses, users->net.address_count) {
		if (at->ifindex == ifindex)
			use = MAX(use, use_of_address(users, at));
	}
	return use;
}

static uint32_t own_link(const struct twr_net *net)
{
	const struct twr_net_link *link = twr_net_link_named(net, TWR_ROUTING_LINK);

	return link ? link->ifindex : 0;
}

enum twr_half_use twr_cluster_address_use(const struct twr_half_users *users)
{
	return use_of_addresses(users, own_link(&users->net));
}

/* Whether the route comes and goes with an address. A lease brings routes of its own. */
static bool follows_an_address(const struct twr_net *net, const struct twr_net_route *route)
{
	twr_for_each(at, net->addresses, net->address_count) {
		if (at->ifindex == route->ifindex && at->prefix.family == AF_INET &&
		    (at->dynamic ||
		     (!route->via.family && twr_same_subnet(&at->prefix, &route->to))))
			return true;
	}
	/* A service adds routes to these beside a link-local address. */
	return twr_prefix_is_link_local(&route->to) || IN_MULTICAST(twr_ipv4_number(&route->to));
}

enum twr_half_use twr_half_use_of(const struct twr_half_users *users, uint32_t ifindex)
{
	const struct twr_net *net = &users->net;
	const struct twr_net_route *best = twr_net_default_route(net);
	enum twr_half_use use = TWR_USE_NONE;

	twr_for_each(at, net->routes, net->route_count) {
		if (at->ifindex != ifindex)
			continue;
		if (at == best)
			return TWR_USE_DEFAULT_ROUTE;
		/* The daemon's routes follow any change, so only what they carry counts. */
		if (at->table == TWR_ROUTING_TABLE)
			use = MAX(use, twr_cluster_address_use(users));
		else if (at->to.family == AF_INET && !follows_an_address(net, at))
			use = MAX(use, TWR_USE_ROUTE);
	}
	return MAX(use, use_of_addresses(users, ifindex));
}

const char *twr_half_use_text(enum twr_half_use use)
{
	static const char *const texts[] = {
		[TWR_USE_NONE] = "",
		[TWR_USE_CONNECTION] = "has TCP connections open",
		[TWR_USE_ROUTE] = "has routes of its own",
		[TWR_USE_IPV6] = "has a static IPv6 address",
		[TWR_USE_SSH] = "carries an ssh session",
		[TWR_USE_DEFAULT_ROUTE] = "carries the default route",
	};

	return texts[use];
}

static bool is_half(const struct twr_net *net, const struct twr_survey *survey, uint32_t ifindex)
{
	const struct twr_net_link *link = twr_net_link_at(net, ifindex);

	for (unsigned int i = 0; link && i < TWR_HALVES; i++) {
		if (!strcmp(survey->halves[i].netdev, link->name))
			return true;
	}
	return false;
}

static bool add(struct twr_survey *survey, const struct twr_prefix *prefix, bool soft)
{
	return prefix->family != AF_INET || prefix->length < SHORTEST_SUBNET ||
	       twr_survey_add_network(survey, *prefix, soft);
}

bool twr_half_users_list_networks(const struct twr_half_users *users, struct twr_survey *survey)
{
	const struct twr_net *net = &users->net;
	bool room = true;

	for (size_t i = 0; i < net->address_count; i++) {
		if (!is_half(net, survey, net->addresses[i].ifindex) &&
		    net->addresses[i].ifindex != own_link(net))
			room &= add(survey, &net->addresses[i].prefix, false);
	}
	/* Desktops route 169.254.0.0/16 to the LAN as a last resort, which is in nobody's way. */
	twr_for_each(at, net->routes, net->route_count)
		room &= add(survey, &at->to,
			    is_half(net, survey, at->ifindex) || twr_prefix_is_link_local(&at->to));
	/* A new subnet would hide a host that is reached by the default route. */
	for (size_t i = 0; i < users->count; i++) {
		struct twr_prefix remote = users->connections[i].remote;

		remote.length = 24;
		add(survey, &remote, true);
	}
	return room;
}
