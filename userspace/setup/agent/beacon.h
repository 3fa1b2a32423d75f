/* SPDX-License-Identifier: MIT */
/*
 * Raw Ethernet broadcasts, by which the nodes of one run find their cabling and the largest frame
 * that it carries. They need no address and no cluster, and no IP firewall sees them.
 */
#ifndef TWR_SETUP_AGENT_BEACON_H
#define TWR_SETUP_AGENT_BEACON_H

#include "setup/plan/survey.h"

struct twr_beacon {
	int fd;
	uint64_t round; /* which experiment @heard is of */
	struct twr_reception heard;
};

/* From here on, beacons that arrive wait for the next call. Returns 0 or -errno. */
int twr_beacon_open(struct twr_beacon *beacon);
/*
 * Sends and listens for half a second, as node @self. What it hears adds to @beacon->heard, until
 * @round changes. A place with no half has a link of zeros.
 */
void twr_beacon_exchange(struct twr_beacon *beacon, const struct twr_net_link links[TWR_HALVES],
			 uint64_t round, unsigned int self);

/* Asks by ARP, as RFC 5227 does, and returns a mask of the halves whose address somebody has. */
unsigned int twr_addresses_taken(const struct twr_net_link links[TWR_HALVES],
				 const struct twr_prefix addresses[TWR_HALVES]);
/* Tells the link's neighbours, also as RFC 5227 does, that the addresses of @setting are here. */
void twr_addresses_announce(const struct twr_net_link *link, const struct twr_setting *setting);

#endif /* TWR_SETUP_AGENT_BEACON_H */
