/* SPDX-License-Identifier: MIT */
/*
 * Chooses what a job's other traffic uses: an interface for its sockets, and halves for UCX,
 * which has verbs of its own. Both ends of a cable must choose alike, so the order is
 * that of rail ids, which they share, and never that of local names.
 */
#ifndef TWR_NETWORK_H
#define TWR_NETWORK_H

#include <netinet/in.h>

#include "control/status.h"
#include "facts/ports.h"

#define TWR_MAX_INTERFACES 256

/* One that is up and has an address. */
struct twr_interface {
	char name[IF_NAMESIZE];
	struct in_addr address, mask; /* zeros if it has none; of several, the one for the job */
	bool has_link_local; /* an IPv6 one */
};

struct twr_network_facts {
	struct twr_status status; /* zeros if there is no daemon */
	struct twr_ports ports; /* the halves that its rails name, in any order */
	char default_route[IF_NAMESIZE];
	unsigned int interface_count;
	struct twr_interface interfaces[TWR_MAX_INTERFACES];
};

/* An empty text means that there is nothing to choose. */
struct twr_network {
	char interface[IF_NAMESIZE];
	char address[INET_ADDRSTRLEN];
	bool is_prefix; /* another interface's name begins with @interface */
	/* At most one on each PCIe link: a second cable adds little. The better one is first. */
	char devices[TWR_CHANNEL_RAILS][TWR_NAME_SIZE];
	const char *shortfall; /* why there are fewer devices than a port has halves, or NULL */
};

/* For ranks on one machine. */
extern const struct twr_network twr_network_loopback;

/* Whether @remote is another node's address in its subnet. */
bool twr_interface_reaches(const struct twr_interface *interface, struct in_addr remote);
void twr_network_choose(struct twr_network *choice, const struct twr_network_facts *facts);

#endif /* TWR_NETWORK_H */
