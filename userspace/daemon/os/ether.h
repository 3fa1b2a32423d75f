/* SPDX-License-Identifier: MIT */
/* Raw Ethernet. One socket serves every half, so a half that comes back needs nothing new. */
#ifndef TWR_DAEMON_OS_ETHER_H
#define TWR_DAEMON_OS_ETHER_H

#include "daemon/core/node.h"

/* Returns the socket, or -errno with the cause in twr_last_error(). */
int twr_ether_open(void);
void twr_ether_send(int fd, unsigned int ifindex, const uint8_t mac[TWR_MAC_SIZE],
		    const uint8_t *frame, size_t size);
/* Gives @node some of the frames that are waiting. */
void twr_ether_receive(int fd, struct twr_node *node);

/* The same for ARP, of which only replies are received. */
int twr_arp_open(void);
void twr_arp_send(int fd, unsigned int ifindex, const struct twr_path *path);
void twr_arp_receive(int fd, struct twr_node *node);

#endif /* TWR_DAEMON_OS_ETHER_H */
