/* SPDX-License-Identifier: MIT */
#ifndef TWR_DAEMON_OS_LOG_H
#define TWR_DAEMON_OS_LOG_H

/* Writes one line of plain ASCII to standard error, whatever a peer has put in it. */
void twr_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif /* TWR_DAEMON_OS_LOG_H */
