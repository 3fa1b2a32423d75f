/* SPDX-License-Identifier: MIT */
/*
 * Sockets that tell when the machine is worth another look. What has changed is left to sysfs.
 * They cover what the module does not report, such as an MTU, and a machine with no module.
 */
#ifndef TWR_DAEMON_OS_CHANGES_H
#define TWR_DAEMON_OS_CHANGES_H

#include <stdbool.h>

/* In the event of an RDMA device that comes, goes or is renamed. */
#define TWR_RDMA_EVENT "SUBSYSTEM=infiniband"

/* Each returns a socket, or -errno with the cause in twr_last_error(). */
int twr_changes_of_links(void);
int twr_changes_of_devices(void);
/* Reads a message. Returns whether it holds @text, which may be NULL for any, or some were lost. */
bool twr_changes_read(int fd, const char *text);

#endif /* TWR_DAEMON_OS_CHANGES_H */
