// SPDX-License-Identifier: MIT
#include "network.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "routing/routing.h"

/* How the IP stack gets from a half to a peer. Sockets need the best; verbs, any. */
enum reach {
	NO_RAIL,
	RAIL_ONLY, /* the engine needs no address, but all others do */
	BY_LINK_LOCAL,
	BY_IPV4,
};

struct candidate {
	const struct twr_half *half;
	enum reach reach;
	unsigned int id; /* of its rail to the first peer */
};

const struct twr_network twr_network_loopback = { .interface = "lo", .address = "127.0.0.1" };

static const struct twr_interface *find_interface(const struct twr_network_facts *facts,
						  const char *name)
{
	for (unsigned int i = 0; i < facts->interface_count; i++) {
		if (!strcmp(facts->interfaces[i].name, name))
			return &facts->interfaces[i];
	}
	return NULL;
}

static const struct twr_half *find_half(const struct twr_network_facts *facts, const char *device)
{
	twr_for_each(half, facts->ports.halves, TWR_HALVES) {
		if (half->present && !strcmp(half->device, device))
			return half;
	}
	return NULL;
}

static bool is_up(const struct twr_status_rail *rail)
{
	return rail->state == TWR_RAIL_UP;
}

static bool has_rail(const struct twr_status_peer *peer)
{
	for (unsigned int i = 0; i < peer->rail_count; i++) {
		if (is_up(&peer->rails[i]))
			return true;
	}
	return false;
}

bool twr_interface_reaches(const struct twr_interface *interface, struct in_addr remote)
{
	uint32_t own = interface->address.s_addr;

	return own && remote.s_addr && remote.s_addr != own &&
	       !((remote.s_addr ^ own) & interface->mask.s_addr);
}

/*
 * A rail's proof says nothing of subnets, since the engine fills in the peer's MAC by itself. Nor
 * does its GID: a rail that is up keeps the link-local one when an IPv4 address comes later.
 */
static enum reach rail_reach(const struct twr_interface *interface,
			     const struct twr_status_rail *rail)
{
	if (!interface)
		return RAIL_ONLY;
	if (twr_interface_reaches(interface, rail->remote_ipv4))
		return BY_IPV4;
	return twr_gid_kind(rail->remote_gid) != TWR_GID_IPV4 && interface->has_link_local ?
		       BY_LINK_LOCAL :
		       RAIL_ONLY;
}

static enum reach peer_reach(const struct twr_network_facts *facts, const struct twr_half *half,
			     const struct twr_status_peer *peer)
{
	enum reach best = NO_RAIL;

	twr_for_each(rail, peer->rails, peer->rail_count) {
		enum reach reach = rail_reach(find_interface(facts, half->netdev), rail);

		if (is_up(rail) && !strcmp(rail->local, half->device) && reach > best)
			best = reach;
	}
	return best;
}

/* A peer with no rail is switched off or unplugged, and cannot be in the job. */
static enum reach cluster_reach(const struct twr_network_facts *facts, const struct twr_half *half)
{
	enum reach worst = BY_IPV4;

	for (unsigned int i = 0; i < facts->status.peer_count; i++) {
		enum reach reach = peer_reach(facts, half, &facts->status.peers[i]);

		if (has_rail(&facts->status.peers[i]) && reach < worst)
			worst = reach;
	}
	return worst;
}

static const struct twr_status_peer *first_peer(const struct twr_status *status)
{
	for (unsigned int i = 0; i < status->peer_count; i++) {
		if (has_rail(&status->peers[i]))
			return &status->peers[i];
	}
	return NULL;
}

static bool is_better(const struct candidate *a, const struct candidate *b)
{
	return a->reach != b->reach ? a->reach > b->reach : a->id < b->id;
}

/* The best half on each PCIe link, the better of the two first. */
static void find_best(struct candidate *best, const struct twr_network_facts *facts,
		      const struct twr_status_peer *peer)
{
	struct candidate sides[TWR_CHANNEL_RAILS] = { 0 };
	bool swap;

	twr_for_each(rail, peer->rails, peer->rail_count) {
		struct candidate next = { .half = find_half(facts, rail->local), .id = rail->id };

		if (!next.half || !is_up(rail))
			continue;
		next.reach = cluster_reach(facts, next.half);
		if (is_better(&next, &sides[rail->id % TWR_CHANNEL_RAILS]))
			sides[rail->id % TWR_CHANNEL_RAILS] = next;
	}
	swap = is_better(&sides[1], &sides[0]);
	best[0] = sides[swap];
	best[1] = sides[!swap];
}

static void take_interface(struct twr_network *choice, const struct twr_network_facts *facts,
			   const char *name)
{
	const struct twr_interface *interface = find_interface(facts, name);

	if (!interface || !interface->address.s_addr)
		return;
	memcpy(choice->interface, interface->name, sizeof(choice->interface));
	inet_ntop(AF_INET, &interface->address, choice->address, sizeof(choice->address));
	for (unsigned int i = 0; i < facts->interface_count; i++)
		choice->is_prefix |= &facts->interfaces[i] != interface &&
				     !strncmp(facts->interfaces[i].name, name, strlen(name));
}

/*
 * Whether sockets are to use the cluster address. Every node must come to the same answer, so a
 * node at the end of a line of cables does too, though one half reaches its only neighbour.
 */
static bool takes_cluster_address(const struct twr_status *status, bool by_half)
{
	twr_for_each(peer, status->peers, status->peer_count) {
		bool distant = peer->hops > 1 && !*peer->note;

		if ((distant || has_rail(peer)) && !peer->routed)
			return false;
		by_half &= !distant;
	}
	return !by_half && status->address && !*status->address_fault;
}

static const char *shortfall(const struct candidate *best)
{
	if (best[0].reach == NO_RAIL)
		return "no one port reaches every peer, so UCX is left to choose its devices";
	if (best[0].reach == RAIL_ONLY)
		return "no half has an address that reaches its peer's, so UCX is left to choose its devices; NCCL needs none";
	if (best[1].reach == RAIL_ONLY)
		return "UCX gets one half, since the other has no address that reaches its peer's; NCCL needs none, and gets both";
	return best[1].reach == NO_RAIL ? "only one half has a rail to every peer" : NULL;
}

void twr_network_choose(struct twr_network *choice, const struct twr_network_facts *facts)
{
	const struct twr_status_peer *peer = first_peer(&facts->status);
	struct candidate best[TWR_CHANNEL_RAILS] = { 0 };
	bool by_ipv4;

	*choice = (struct twr_network){ 0 };
	if (peer) {
		find_best(best, facts, peer);
		choice->shortfall = shortfall(best);
	}
	by_ipv4 = best[0].reach == BY_IPV4;
	if (peer && takes_cluster_address(&facts->status, by_ipv4))
		take_interface(choice, facts, TWR_ROUTING_LINK);
	else
		take_interface(choice, facts,
			       by_ipv4 ? best[0].half->netdev : facts->default_route);
	for (unsigned int i = 0; i < TWR_CHANNEL_RAILS && best[i].reach > RAIL_ONLY; i++)
		memcpy(choice->devices[i], best[i].half->device, TWR_NAME_SIZE);
}
