/* SPDX-License-Identifier: MIT */
/* What a node keeps across restarts, from the moment that it joins, and the bytes that hold it. */
#ifndef TWR_DAEMON_CORE_IDENTITY_H
#define TWR_DAEMON_CORE_IDENTITY_H

#include "advert.h"

#define TWR_STATE_VERSION 2
#define TWR_STATE_MAX 16384
#define TWR_MARKS 32
#define TWR_PRINT_SIZE 16
#define TWR_DEPARTURES 64

/* Where a key comes from. Each rotation draws a mark, which only those who get that key learn. */
struct twr_lineage {
	uint32_t epoch; /* rises with each new key */
	unsigned int count;
	uint64_t marks[TWR_MARKS]; /* the latest first */
};

/* Who gets a key: a hash of each member's id and public key. */
struct twr_member_list {
	unsigned int count;
	uint8_t prints[TWR_MAX_NODES][TWR_PRINT_SIZE];
};

struct twr_identity {
	uint64_t id;
	uint8_t key[TWR_KEY_SIZE]; /* the cluster's */
	uint8_t secret[TWR_KEY_SIZE]; /* this node's alone */
	struct twr_lineage lineage;
	unsigned int member_count, departure_count;
	struct twr_member {
		uint64_t id;
		uint8_t public_key[TWR_KEY_SIZE];
		char host[TWR_HOST_SIZE];
		uint8_t traffic_class;
		uint32_t address;
	} members[TWR_MAX_NODES]; /* the others, as last saved */
	struct twr_departure {
		uint64_t id;
		uint32_t order; /* the lowest is forgotten first */
	} departures[TWR_DEPARTURES]; /* those who have left since the key was made */
};

/* The id of a node that was first set up with @public_key. Never zero. */
uint64_t twr_id_of(const uint8_t public_key[TWR_KEY_SIZE]);

extern const struct twr_pack_field twr_lineage_format[];
/* Of a struct twr_identity, but only its departures. */
extern const struct twr_pack_field twr_departures_format[];

void twr_identity_encode(struct twr_packer *out, const struct twr_identity *identity);
/* Reads any version up to ours. -EBADMSG, or -EPROTONOSUPPORT with the newer one in @version. */
int twr_identity_decode(struct twr_identity *identity, unsigned int *version, const uint8_t *bytes,
			size_t size);

#endif /* TWR_DAEMON_CORE_IDENTITY_H */
