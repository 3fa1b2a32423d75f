/* SPDX-License-Identifier: MIT */
#ifndef TWR_DAEMON_OS_NOTIFY_H
#define TWR_DAEMON_OS_NOTIFY_H

/* Tells systemd, if it started us, that the socket is there. */
void twr_notify_ready(void);

#endif /* TWR_DAEMON_OS_NOTIFY_H */
