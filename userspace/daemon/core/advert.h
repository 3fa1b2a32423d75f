/* SPDX-License-Identifier: MIT */
/*
 * What a member says of itself to all the others: who it is, and whom it hears. An advert is kept
 * and passed on as the bytes that its owner wrote, so fields of a later release survive the trip.
 */
#ifndef TWR_DAEMON_CORE_ADVERT_H
#define TWR_DAEMON_CORE_ADVERT_H

#include "control/map.h"
#include "frame.h"

#define TWR_HOST_SIZE 65

/* A bit for one port of a node hearing one port of another. */
#define TWR_WAY(own, far) (1U << ((own)*TWR_MAP_PORTS + (far)))

struct twr_advert_fields {
	uint64_t id;
	uint32_t serial; /* rises with each change; zero for one that is only remembered */
	uint8_t public_key[TWR_KEY_SIZE]; /* zeros until the owner has saved its secret */
	uint8_t run[TWR_NONCE_SIZE];
	char host[TWR_HOST_SIZE];
	uint8_t ports, live_ports;
	unsigned int count;
	struct twr_advert_link {
		uint64_t id;
		uint16_t ways;
		uint8_t rails;
	} links[TWR_MAX_NODES];
	uint8_t traffic_class;
	uint32_t address;
	uint64_t without_ipv4; /* a mask of the links whose rails cannot carry cluster addresses */
};

/* Of two adverts of one node, the one with the greater stamp stands. Zero is no advert. */
struct twr_advert {
	uint64_t stamp; /* the serial, above a hash of the bytes */
	size_t size;
	uint8_t bytes[TWR_BODY_MAX];
};

void twr_advert_write(struct twr_advert *advert, const struct twr_advert_fields *fields);
/* Takes the bytes as they are. */
void twr_advert_copy(struct twr_advert *advert, const uint8_t *bytes, size_t size);
/* Whether it is whole. If not, @fields has no links. */
bool twr_advert_read(const struct twr_advert *advert, struct twr_advert_fields *fields);

/* A mask of the first node's ports in @ways. */
unsigned int twr_ways_ports(unsigned int ways);
/* @ways as the other node has them. */
unsigned int twr_ways_mirror(unsigned int ways);

#endif /* TWR_DAEMON_CORE_ADVERT_H */
