/* SPDX-License-Identifier: MIT */
/* A listening socket, and its file. */
#ifndef TWR_DAEMON_OS_LISTENER_H
#define TWR_DAEMON_OS_LISTENER_H

#include <stdbool.h>
#include <sys/un.h>

struct twr_listener {
	struct sockaddr_un address;
	int fd;
	unsigned int closing; /* its connections whose close has blocked; see connection.h */
};

/*
 * Listens at @listener's address, for root and the group, or for @everyone. Returns 0, or -errno
 * with the cause in twr_last_error().
 */
int twr_listener_open(struct twr_listener *listener, bool everyone);
/* The process's exit closes the socket, since nothing that waits in it can linger then. */
void twr_listener_remove(const struct twr_listener *listener);

#endif /* TWR_DAEMON_OS_LISTENER_H */
