/* SPDX-License-Identifier: MIT */
/* Reads NetworkManager's keyfiles and networkd's .network files, which is what netplan renders. */
#ifndef TWR_FACTS_PROFILE_H
#define TWR_FACTS_PROFILE_H

#include "net.h"

#define TWR_PROFILE_SIZE 8192
#define TWR_PROFILE_ADDRESSES 16

struct twr_profile {
	bool dhcp, link_local; /* for IPv4 */
	bool exclusive; /* it can match only one interface */
	bool routes; /* it has a gateway, a route, a rule or a shared connection of its own */
	uint32_t mtu; /* zero if it sets none */
	unsigned int address_count;
	struct twr_prefix addresses[TWR_PROFILE_ADDRESSES]; /* the static ones, of both families */
};

void twr_profile_parse(struct twr_profile *profile, const char *text);
bool twr_profile_has(const struct twr_profile *profile, const struct twr_prefix *address);
/* The definition that netplan rendered as @path. Returns whether it is such a file. */
bool twr_profile_netplan_id(const char *path, char *id, size_t size);

/* Goes through the KEY=VALUE lines. Start it as { .next = text }. */
struct twr_ini {
	const char *next;
	char group[64]; /* empty before the first */
	char key[64];
	char value[1024];
};

bool twr_ini_next(struct twr_ini *ini);
/* The last value of a key. Returns whether there is one; otherwise @value is empty. */
bool twr_ini_get(const char *text, const char *group, const char *key, char *value, size_t size);

#endif /* TWR_FACTS_PROFILE_H */
