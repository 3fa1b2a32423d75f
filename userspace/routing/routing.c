// SPDX-License-Identifier: MIT
#include "routing.h"

#include <errno.h>
#include <linux/fib_rules.h>
#include <linux/ip.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <netlink/route/link/inet.h>
#include <netlink/route/route.h>
#include <netlink/route/rule.h>
#include <sys/param.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/sysfs.h"
#include "firewall.h"

/* Our rules begin at this priority, or at a lower multiple of BAND that is ahead of all others'. */
#define FIRST_PRIORITY 2130U
#define BAND 10U

/* Their places in the band. Packets for this node's own addresses never come this far. */
enum {
	RULE_OWN, /* this node reaches the members */
	RULE_TRANSIT, /* members reach each other through the halves */
	RULE_NONE_TO, /* nothing else reaches a member's address */
	RULE_NONE_FROM, /* or is reached from one */
	/* A half forwards only because we made it, so it forwards nothing else: */
	RULE_GUARD, /* until the owner turns on ip_forward, which would have included it */
	RULE_LASTING_GUARD, /* or for good, if the owner had excepted it from ip_forward */
};

#define for_each_object(object, cache)                                        \
	for (struct nl_object * (object) = nl_cache_get_first(cache); object; \
	     (object) = nl_cache_get_next(object))

/* The static functions return libnl's errors. This one passes over the @harmless one. */
static int unless(int harmless, int error)
{
	return error == -harmless ? 0 : error;
}

static void put_address(struct nl_addr **address)
{
	nl_addr_put(*address);
}

static struct nl_addr *ipv4(uint32_t number, int length)
{
	struct nl_addr *address = nl_addr_build(AF_INET, &(uint32_t){ htonl(number) }, 4);

	if (address)
		nl_addr_set_prefixlen(address, length);
	return address;
}

/* The interface */

static int add_link(struct nl_sock *socket)
{
	struct rtnl_link *link = rtnl_link_alloc();
	int error = link ? rtnl_link_set_type(link, "dummy") : -NLE_NOMEM;

	if (!error) {
		rtnl_link_set_name(link, TWR_ROUTING_LINK);
		rtnl_link_set_flags(link, IFF_UP);
		error = rtnl_link_add(socket, link, NLM_F_CREATE);
	}
	rtnl_link_put(link);
	return error;
}

static int add_address(struct nl_sock *socket, uint32_t number)
{
	twr_auto(put_address) struct nl_addr *local = ipv4(number, 32);
	struct rtnl_addr *address = rtnl_addr_alloc();
	int error = address && local ? rtnl_addr_set_local(address, local) : -NLE_NOMEM;

	if (!error) {
		rtnl_addr_set_ifindex(address, (int)if_nametoindex(TWR_ROUTING_LINK));
		error = rtnl_addr_add(socket, address, 0);
	}
	rtnl_addr_put(address);
	return unless(NLE_EXIST, error);
}

static int remove_link(struct nl_sock *socket)
{
	struct rtnl_link *link = rtnl_link_alloc();
	int error = -NLE_NOMEM;

	if (link) {
		rtnl_link_set_name(link, TWR_ROUTING_LINK);
		error = rtnl_link_delete(socket, link);
	}
	rtnl_link_put(link);
	return unless(NLE_NODEV, error);
}

/* Rules and forwarding */

/* @iif, @from and @to may be NULL, for any. */
static int set_rule(struct nl_sock *socket, bool wanted, uint32_t priority, const char *iif,
		    struct nl_addr *from, struct nl_addr *to)
{
	struct rtnl_rule *rule = rtnl_rule_alloc();
	int error;

	if (!rule)
		return -NLE_NOMEM;
	rtnl_rule_set_family(rule, AF_INET);
	rtnl_rule_set_prio(rule, priority);
	rtnl_rule_set_action(rule,
			     priority % BAND <= RULE_TRANSIT ? FR_ACT_TO_TBL : FR_ACT_UNREACHABLE);
	/* The table marks it as ours. networkd deletes others' rules, unless they are the kernel's. */
	rtnl_rule_set_table(rule, TWR_ROUTING_TABLE);
	rtnl_rule_set_protocol(rule, RTPROT_KERNEL);
	error = iif ? rtnl_rule_set_iif(rule, iif) : 0;
	if (!error && from)
		error = rtnl_rule_set_src(rule, from);
	if (!error && to)
		error = rtnl_rule_set_dst(rule, to);
	if (!error && wanted)
		error = unless(NLE_EXIST, rtnl_rule_add(socket, rule, NLM_F_EXCL));
	else if (!error)
		error = unless(NLE_OBJ_NOTFOUND, rtnl_rule_delete(socket, rule, 0));
	rtnl_rule_put(rule);
	return error;
}

/* The name "all" stands for ip_forward. */
static bool forwards(const char *netdev)
{
	char text[8];

	return twr_sysfs_read(text, sizeof(text), "/proc/sys/net/ipv4/conf/%s/forwarding",
			      netdev) &&
	       *text != '0';
}

/* By netlink, since the daemon's unit lets it write no sysctl. */
static int set_forwarding(struct nl_sock *socket, const char *netdev, bool on)
{
	struct rtnl_link *which = rtnl_link_alloc(), *change = rtnl_link_alloc();
	unsigned int ifindex = if_nametoindex(netdev);
	int error = ifindex ? -NLE_NOMEM : 0; /* a half may have left the bus */

	if (ifindex && which && change) {
		rtnl_link_set_ifindex(which, (int)ifindex);
		error = rtnl_link_inet_set_conf(change, IPV4_DEVCONF_FORWARDING, on) ?:
				rtnl_link_change(socket, which, change, 0);
	}
	rtnl_link_put(which);
	rtnl_link_put(change);
	return error;
}

static int start_forwarding(struct nl_sock *socket, uint32_t band, const char *half)
{
	bool by_owner = forwards("all");

	if (forwards(half))
		return by_owner ? set_rule(socket, false, band + RULE_GUARD, half, NULL, NULL) : 0;
	if (!if_nametoindex(half))
		return 0; /* the half has just been renamed, or has gone */
	return set_rule(socket, true, band + (by_owner ? RULE_LASTING_GUARD : RULE_GUARD), half, NULL, NULL) ?:
		       set_forwarding(socket, half, true);
}

static bool is_ours(struct rtnl_rule *rule)
{
	uint8_t protocol;

	return rtnl_rule_get_table(rule) == TWR_ROUTING_TABLE &&
	       !rtnl_rule_get_protocol(rule, &protocol) && protocol == RTPROT_KERNEL;
}

static bool is_for_all(struct rtnl_rule *rule)
{
	return !rtnl_rule_get_mask(rule) && !rtnl_rule_get_dsfield(rule) &&
	       !rtnl_rule_get_src(rule) && !rtnl_rule_get_dst(rule) && !rtnl_rule_get_iif(rule) &&
	       !rtnl_rule_get_oif(rule);
}

/* Of the first rule that sends all packets to the local table, or FIRST_PRIORITY if that is ahead. */
static uint32_t local_priority(struct nl_cache *rules)
{
	for_each_object(object, rules) {
		struct rtnl_rule *rule = (struct rtnl_rule *)object;

		if (rtnl_rule_get_table(rule) == RT_TABLE_LOCAL && is_for_all(rule))
			return MIN(rtnl_rule_get_prio(rule), FIRST_PRIORITY);
	}
	return FIRST_PRIORITY;
}

/*
 * A rule that is added with no priority, as by a VPN, gets ahead of all but the kernel's own. One
 * that leaves no room behind the local table's was put there on purpose.
 */
static uint32_t choose_band(struct nl_cache *rules)
{
	uint32_t band = FIRST_PRIORITY, local = local_priority(rules);

	for_each_object(object, rules) {
		struct rtnl_rule *rule = (struct rtnl_rule *)object;
		uint32_t priority = rtnl_rule_get_prio(rule);

		if (priority / BAND >= local / BAND + 2 && priority < band + BAND && !is_ours(rule))
			band = (priority / BAND - 1) * BAND;
	}
	return band;
}

/* Copies @rule to @band, or with @copied removes it where it was. One for an earlier subnet just goes. */
static int move_rule(struct nl_sock *socket, struct rtnl_rule *rule, uint32_t band,
		     struct nl_addr *members, bool copied)
{
	struct nl_addr *from = rtnl_rule_get_src(rule), *to = rtnl_rule_get_dst(rule);
	uint32_t priority = rtnl_rule_get_prio(rule), wanted = band + priority % BAND;
	bool stale = (from || to) && nl_addr_cmp(from ?: to, members);

	if (!is_ours(rule) || (stale ? !copied : priority == wanted))
		return 0;
	return set_rule(socket, !copied, copied ? priority : wanted, rtnl_rule_get_iif(rule), from,
			to);
}

/* The old rules go last to first, so that none that refuses is ever ahead of all that allow. */
static int move_rules(struct nl_sock *socket, uint32_t *band, struct nl_addr *members)
{
	struct nl_cache *rules;
	int error = rtnl_rule_alloc_cache(socket, AF_INET, &rules);

	if (error)
		return error;
	*band = choose_band(rules);
	for_each_object(object, rules)
		error = error ?:
				move_rule(socket, (struct rtnl_rule *)object, *band, members,
					  false);
	for (struct nl_object *object = nl_cache_get_last(rules); object && !error;
	     object = nl_cache_get_prev(object))
		error = move_rule(socket, (struct rtnl_rule *)object, *band, members, true);
	nl_cache_free(rules);
	return error;
}

/* The rules that refuse come first, and forwarding last, so that nothing leaks in between. */
static int add_rules(struct nl_sock *socket, const struct twr_routing *routing)
{
	twr_auto(put_address) struct nl_addr *members =
		ipv4(twr_routing_subnet(routing->address), TWR_ROUTING_PREFIX);
	uint32_t band = 0;
	int error = members ? move_rules(socket, &band, members) : -NLE_NOMEM;

	error = error ?: set_rule(socket, true, band + RULE_NONE_TO, NULL, NULL, members);
	error = error ?: set_rule(socket, true, band + RULE_NONE_FROM, NULL, members, NULL);
	error = error ?: set_rule(socket, true, band + RULE_OWN, "lo", NULL, members);
	for (unsigned int i = 0; !error && i < TWR_HALVES; i++) {
		const char *half = routing->halves[i];

		if (*half)
			error = set_rule(socket, true, band + RULE_TRANSIT, half, members, members) ?:
					start_forwarding(socket, band, half);
	}
	return error;
}

/* A guard is also the record that its half did not forward before. */
static int remove_rule(struct nl_sock *socket, struct rtnl_rule *rule)
{
	uint32_t priority = rtnl_rule_get_prio(rule), place = priority % BAND;
	const char *iif = rtnl_rule_get_iif(rule);
	int error = 0;

	if (iif && (place == RULE_LASTING_GUARD || (place == RULE_GUARD && !forwards("all"))))
		error = set_forwarding(socket, iif, false);
	return error ?: set_rule(socket, false, priority, iif, NULL, NULL);
}

static int remove_rules(struct nl_sock *socket)
{
	struct nl_cache *rules;
	int error = rtnl_rule_alloc_cache(socket, AF_INET, &rules);

	if (error)
		return error;
	for_each_object(object, rules) {
		if (is_ours((struct rtnl_rule *)object))
			error = remove_rule(socket, (struct rtnl_rule *)object) ?: error;
	}
	nl_cache_free(rules);
	return error;
}

static int copy_rules(struct nl_sock *socket, const char *before, const char *after)
{
	struct nl_cache *rules;
	int error = rtnl_rule_alloc_cache(socket, AF_INET, &rules);

	if (error)
		return error;
	for_each_object(object, rules) {
		struct rtnl_rule *rule = (struct rtnl_rule *)object;

		if (!error && is_ours(rule) && !strcmp(rtnl_rule_get_iif(rule) ?: "", before))
			error = set_rule(socket, true, rtnl_rule_get_prio(rule), after,
					 rtnl_rule_get_src(rule), rtnl_rule_get_dst(rule));
	}
	nl_cache_free(rules);
	return error;
}

/* Routes */

static int add_hop(struct rtnl_route *route, const struct twr_next_hop *hop)
{
	twr_auto(put_address) struct nl_addr *via = ipv4(hop->via, 32);
	struct rtnl_nexthop *next = via ? rtnl_route_nh_alloc() : NULL;

	if (!next)
		return -NLE_NOMEM;
	rtnl_route_nh_set_ifindex(next, (int)hop->ifindex);
	rtnl_route_nh_set_gateway(next, via);
	/* The rail has shown that it is on the link, even if the half's own address is changing. */
	rtnl_route_nh_set_flags(next, RTNH_F_ONLINK);
	rtnl_route_add_nexthop(route, next);
	return 0;
}

static int add_route(struct nl_sock *socket, uint32_t source, const struct twr_member_route *wanted)
{
	twr_auto(put_address) struct nl_addr *from = ipv4(source, 32);
	twr_auto(put_address) struct nl_addr *to = ipv4(wanted->to, 32);
	struct rtnl_route *route = rtnl_route_alloc();
	int error = -NLE_NOMEM;

	if (route && from && to) {
		rtnl_route_set_table(route, TWR_ROUTING_TABLE);
		rtnl_route_set_scope(route, RT_SCOPE_UNIVERSE);
		error = rtnl_route_set_dst(route, to) ?: rtnl_route_set_pref_src(route, from);
	}
	for (unsigned int i = 0; !error && i < wanted->count; i++)
		error = add_hop(route, &wanted->hops[i]);
	error = error ?: rtnl_route_add(socket, route, NLM_F_REPLACE);
	rtnl_route_put(route);
	return error;
}

static bool is_stale(struct rtnl_route *route, const struct twr_routing *routing)
{
	struct nl_addr *to = rtnl_route_get_dst(route);

	if (rtnl_route_get_table(route) != TWR_ROUTING_TABLE || nl_addr_get_len(to) != 4)
		return false;
	twr_for_each(wanted, routing->routes, routing->count) {
		if (htonl(wanted->to) == *(const uint32_t *)nl_addr_get_binary_addr(to))
			return false;
	}
	return true;
}

static int prune_routes(struct nl_sock *socket, const struct twr_routing *routing)
{
	struct nl_cache *routes;
	int error = rtnl_route_alloc_cache(socket, AF_INET, 0, &routes);

	if (error)
		return error;
	for_each_object(object, routes) {
		struct rtnl_route *route = (struct rtnl_route *)object;

		if (is_stale(route, routing))
			error = unless(NLE_OBJ_NOTFOUND, rtnl_route_delete(socket, route, 0)) ?:
												error;
	}
	nl_cache_free(routes);
	return error;
}

/* One route that fails holds up no other. */
static int set_routes(struct nl_sock *socket, const struct twr_routing *routing, bool prune)
{
	int error = prune ? prune_routes(socket, routing) : 0;

	twr_for_each(route, routing->routes, routing->count)
		error = add_route(socket, routing->address, route) ?: error;
	return error;
}

/* The whole */

static void close_socket(struct nl_sock **socket)
{
	nl_socket_free(*socket);
}

static int step(const char *what, int error)
{
	return error ? twr_fail(-EIO, "cannot %s: %s", what, nl_geterror(error)) : 0;
}

static int open_socket(struct nl_sock **socket)
{
	*socket = nl_socket_alloc();
	return step("open netlink", *socket ? nl_connect(*socket, NETLINK_ROUTE) : -NLE_NOMEM);
}

bool twr_routing_is_barred(bool if_unknown)
{
	twr_auto(close_socket) struct nl_sock *socket = NULL;
	struct nl_cache *rules;
	bool barred;

	if (open_socket(&socket) || rtnl_rule_alloc_cache(socket, AF_INET, &rules))
		return if_unknown;
	barred = local_priority(rules) == FIRST_PRIORITY;
	nl_cache_free(rules);
	return barred;
}

int twr_routing_install(const struct twr_routing *routing, bool prune)
{
	twr_auto(close_socket) struct nl_sock *socket = NULL;
	int error = open_socket(&socket);

	error = error ?: step("add the routing rules", add_rules(socket, routing));
	error = error ?: step("make the dummy interface " TWR_ROUTING_LINK, add_link(socket));
	error = error ?:
			step("add the address to " TWR_ROUTING_LINK,
			     add_address(socket, routing->address));
	return error ?: step("set the routes", set_routes(socket, routing, prune));
}

int twr_routing_rename(const char *before, const char *after)
{
	twr_auto(close_socket) struct nl_sock *socket = NULL;

	return open_socket(&socket) ?:
		       step("follow a half's new name", copy_rules(socket, before, after));
}

int twr_routing_uninstall(void)
{
	static const struct twr_routing none;
	twr_auto(close_socket) struct nl_sock *socket = NULL;
	int error = open_socket(&socket);

	error = error ?: step("remove the routes", prune_routes(socket, &none));
	error = error ?: step("remove " TWR_ROUTING_LINK, remove_link(socket));
	return error ?: step("remove the routing rules", remove_rules(socket));
}

int twr_routing_remove(void)
{
	int closed = twr_firewall_close();

	return twr_routing_uninstall() ?: closed;
}
