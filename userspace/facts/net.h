/* SPDX-License-Identifier: MIT */
/* The machine's links, addresses and routes, as the kernel gives them over netlink. */
#ifndef TWR_FACTS_NET_H
#define TWR_FACTS_NET_H

#include <arpa/inet.h>
#include <net/if.h>
#include <netinet/in.h>
#include <time.h>

#include "half.h"

/* An address or a subnet. An IPv4 one fills the first four bytes, and the rest are zero. */
struct twr_prefix {
	uint8_t family; /* AF_INET, AF_INET6, or zero for none */
	uint8_t length;
	uint8_t bytes[16];
};

#define TWR_PREFIX_TEXT (INET6_ADDRSTRLEN + 4)

struct twr_net_link {
	char name[IF_NAMESIZE];
	char kind[16]; /* "bond", "bridge", "vlan" and so on; empty for hardware */
	uint32_t ifindex;
	uint32_t master; /* the ifindex of its bond or bridge, or zero */
	uint32_t mtu;
	bool up; /* set up, with or without a carrier */
	bool carrier;
	uint8_t mac[TWR_MAC_SIZE];
};

struct twr_net_address {
	uint32_t ifindex;
	struct twr_prefix prefix; /* the address, and its subnet's length */
	time_t added; /* by the wall clock */
	bool dynamic; /* it has a lifetime, as one from DHCP does */
};

/* A unicast route of any table. One with several next hops appears once for each. */
struct twr_net_route {
	uint32_t ifindex;
	struct twr_prefix to; /* of length zero for a default route */
	struct twr_prefix via; /* of no family if the subnet is on the link */
	uint32_t table, metric;
};

struct twr_net {
	size_t link_count, address_count, route_count;
	struct twr_net_link *links;
	struct twr_net_address *addresses; /* each link's in the kernel's order, primary first */
	struct twr_net_route *routes;
};

/* Needs no root. Returns 0, or -EIO with @net empty and the cause in twr_last_error(). */
int twr_net_read(struct twr_net *net);
void twr_net_free(struct twr_net *net);

/* NULL if there is none. */
const struct twr_net_link *twr_net_link_named(const struct twr_net *net, const char *name);
const struct twr_net_link *twr_net_link_at(const struct twr_net *net, uint32_t ifindex);

/* Takes "10.0.0.1/24", or an address alone, which is all its bits long. */
bool twr_prefix_parse(struct twr_prefix *prefix, const char *text);
/* "10.0.0.1/24", which lasts until the end of the block. */
#define TWR_PREFIX(prefix) twr_prefix_format((char[TWR_PREFIX_TEXT]){ 0 }, prefix)
const char *twr_prefix_format(char text[TWR_PREFIX_TEXT], const struct twr_prefix *prefix);
/* "10.0.0.1", likewise, from a number in the host's byte order. */
#define TWR_IPV4(number)                                                               \
	inet_ntop(AF_INET, &(uint32_t){ htonl(number) }, (char[INET_ADDRSTRLEN]){ 0 }, \
		  INET_ADDRSTRLEN)
/* @prefix with the bits after its length cleared. */
struct twr_prefix twr_prefix_subnet(struct twr_prefix prefix);
/* The number is in the host's byte order. */
struct twr_prefix twr_ipv4(uint32_t number, unsigned int length);
uint32_t twr_ipv4_number(const struct twr_prefix *prefix);
/* The address in a GID of the kind TWR_GID_IPV4. */
struct twr_prefix twr_gid_ipv4(const uint8_t raw[TWR_GID_SIZE]);
bool twr_prefix_equal(const struct twr_prefix *a, const struct twr_prefix *b);
bool twr_same_subnet(const struct twr_prefix *a, const struct twr_prefix *b);
/* Whether either subnet holds the other. */
bool twr_prefix_overlap(const struct twr_prefix *a, const struct twr_prefix *b);
/* In 169.254.0.0/16 or fe80::/10. */
bool twr_prefix_is_link_local(const struct twr_prefix *prefix);

#endif /* TWR_FACTS_NET_H */
