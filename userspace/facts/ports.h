/* SPDX-License-Identifier: MIT */
/* A machine's halves, paired into ports. */
#ifndef TWR_PORTS_H
#define TWR_PORTS_H

#include <stddef.h>

#include "half.h"

#define TWR_HALVES TWR_PEER_RAILS
#define TWR_PORTS (TWR_HALVES / 2)

/* Half A of port N is at 2 * N, and half B after it. */
struct twr_ports {
	struct twr_half halves[TWR_HALVES];
};

/* RDMA devices, in the same places. If none is named, the ports are found. */
struct twr_port_names {
	char devices[TWR_HALVES][TWR_NAME_SIZE];
};

void twr_ports_read(struct twr_ports *ports, const char *root, const struct twr_port_names *names);

/*
 * Halves of one physical port are twins, and any other is a port by itself. Ports, and the halves
 * in each, go by PCI address. Sorts @found.
 */
void twr_ports_pair(struct twr_ports *ports, struct twr_half *found, size_t count);

#endif /* TWR_PORTS_H */
