/* SPDX-License-Identifier: MIT */
/*
 * A client can pass descriptors that nobody asked for. Whoever then reads the message, or closes
 * the connection, closes those files, and that can block for as long as the client likes.
 */
#ifndef TWR_DAEMON_OS_CONNECTION_H
#define TWR_DAEMON_OS_CONNECTION_H

#include <stdbool.h>

/* Whether any unread message on the Unix socket @fd carries a descriptor. */
bool twr_connection_holds_files(int fd);
/* Never waits. If the close needs a thread, @unfinished counts that until it has ended. */
void twr_connection_close(int fd, unsigned int *unfinished);

#endif /* TWR_DAEMON_OS_CONNECTION_H */
