/* SPDX-License-Identifier: MIT */
/*
 * The daemon's socket: one request and one reply on a connection. docs/internals/daemon.md has the
 * format.
 */
#ifndef TWR_CONTROL_PROTOCOL_H
#define TWR_CONTROL_PROTOCOL_H

#include <sys/un.h>

#include "base/pack.h"

#define TWR_SOCKET_PATH "/run/twinrail/twinraild.sock"
#define TWR_GUEST_SUFFIX ".status"
#define TWR_SOCKET_VARIABLE "TWINRAIL_SOCKET"
#define TWR_SOCKET_VERSION 1
#define TWR_GROUP "twinrail"

#define TWR_REQUEST_MAX 2048
#define TWR_REPLY_MAX 4096
#define TWR_STATUS_REPLY_MAX 196608
#define TWR_ERROR_SIZE 448
#define TWR_TOKEN_SIZE 128
#define TWR_FOREVER_MS UINT32_MAX

enum twr_ask {
	TWR_ASK_STATUS = 1,
	TWR_ASK_INVITE = 2,
	TWR_ASK_JOIN = 3,
	TWR_ASK_CLAIM = 4,
	TWR_ASK_LAUNCH = 5,
	TWR_ASK_REPORT = 6,
	TWR_ASK_JOBS = 7,
	TWR_ASK_MAP = 8,
	TWR_ASK_LEAVE = 9,
	TWR_ASK_ROTATE = 10,
	TWR_ASK_RECLAIM = 11,
	TWR_ASK_VERBS = 16, /* see verbs/talk.h */
	TWR_ASK_RPC = 20, /* see control/rpc.h */
	TWR_ASK_ALERTS = 24, /* see watch/alerts.h */
	TWR_ASK_HALVES = 32,
	TWR_ASK_RELAY = 36,
};

/* The one kind of RPC that every user may ask for. */
#define TWR_GUEST_RPC 6

/* Time that a client allows the daemon, beyond what the request itself may take. */
#define TWR_DAEMON_GRACE_MS 10000

/* Where the socket is: $TWINRAIL_SOCKET, or TWR_SOCKET_PATH. */
int twr_daemon_address(struct sockaddr_un *address);
/* A second socket, beside it, is open to every user, for the requests that only look. */
int twr_daemon_guest_address(struct sockaddr_un *address);
bool twr_guests_may_ask(const uint8_t *request, size_t size);
/* Starts a request. */
void twr_daemon_ask(struct twr_packer *request, enum twr_ask ask);
/* Sends @request, allowing @patience_ms for a daemon to start. Returns the connection. */
int twr_daemon_send(const struct twr_packer *request, int patience_ms);
/* Asks with no more than @ask and never waits, for a connection that lasts. Returns it, or -1. */
int twr_daemon_knock(enum twr_ask ask);
/* Likewise, with a whole request. */
int twr_daemon_offer(const struct twr_packer *request);
/*
 * Waits for the reply, reads it into @buffer, and points @body at what follows its header.
 * Returns the daemon's error, -EAGAIN if nothing came in time, or -ECONNRESET if the daemon went.
 */
int twr_daemon_receive(int fd, const struct twr_packer *buffer, struct twr_unpacker *body,
		       int64_t timeout_ms);
/* Both of these, on a connection that it then closes. */
int twr_daemon_call(const struct twr_packer *request, int patience_ms,
		    const struct twr_packer *buffer, struct twr_unpacker *body, int64_t timeout_ms);
/* The errors for a reply that is late, and for one that is cut short. */
int twr_daemon_late(void);
int twr_daemon_garbled(void);

/* A clock for time-outs. */
int64_t twr_daemon_now_ms(void);

#endif /* TWR_CONTROL_PROTOCOL_H */
