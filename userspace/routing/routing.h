/* SPDX-License-Identifier: MIT */
/*
 * What the kernel holds for a node's cluster address: a dummy interface, a table of routes to the
 * other members' addresses, and rules that keep those apart from every other network. Set-up gives
 * out the addresses, and the daemon installs all this. Addresses are in the host's byte order.
 */
#ifndef TWR_ROUTING_ROUTING_H
#define TWR_ROUTING_ROUTING_H

#include "control/map.h"
#include "facts/ports.h"

#define TWR_ROUTING_LINK "twinrail0"
#define TWR_ROUTING_TABLE 2130
/* All of a cluster's addresses lie in one subnet of this length. */
#define TWR_ROUTING_PREFIX 24
/* Holds the address as text: in set-up's folder while that tries it, then in the state folder. */
#define TWR_ROUTING_FILE "address"
#define TWR_SETUP_RUN_FOLDER "/run/twinrail-setup"

/* It is zeroed before it is filled, so two compare with memcmp(). */
struct twr_routing {
	uint32_t address;
	char halves[TWR_HALVES][IF_NAMESIZE]; /* empty where there is none */
	unsigned int count;
	struct twr_member_route {
		uint32_t to;
		unsigned int count;
		struct twr_next_hop {
			uint32_t ifindex, via;
		} hops[TWR_PEER_RAILS];
	} routes[TWR_MAX_NODES];
};

static inline uint32_t twr_routing_subnet(uint32_t address)
{
	return address & ~(UINT32_MAX >> TWR_ROUTING_PREFIX);
}

/*
 * Whether the local table's rule comes so late that ours would refuse packets for this node.
 * Returns @if_unknown when the rules cannot be read.
 */
bool twr_routing_is_barred(bool if_unknown);

/* Each returns 0 or -errno, with the cause in twr_last_error(), and may be repeated. */

/* Adds what is missing. Routes that @routing lacks are removed only if @prune is set. */
int twr_routing_install(const struct twr_routing *routing, bool prune);
/* Copies a half's rules to its new name. The old name keeps them, since halves may swap names. */
int twr_routing_rename(const char *before, const char *after);
/* Takes all that away. It never blocks. */
int twr_routing_uninstall(void);
/* The same, and twr_firewall_close(). */
int twr_routing_remove(void);

#endif /* TWR_ROUTING_ROUTING_H */
