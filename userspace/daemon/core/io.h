/* SPDX-License-Identifier: MIT */
/* How the parts of the node keep time, and talk to peers, clients and the log. */
#ifndef TWR_DAEMON_CORE_IO_H
#define TWR_DAEMON_CORE_IO_H

#include <stdio.h>

#include "base/format.h"
#include "node.h"

/* Anything that awaits an answer is sent again this often. */
#define TWR_RESEND_MS 250

/* A frame that has arrived. */
struct twr_message {
	struct twr_frame frame;
	const uint8_t *bytes;
	struct twr_unpacker body;
	unsigned int half;
	const uint8_t *mac;
};

/* Whether @when has come. If not, the node takes a turn then. */
bool twr_due(struct twr_node *node, uint64_t when);
/* Whether *@when has come, which then moves @period ahead. */
bool twr_every(struct twr_node *node, uint64_t *when, unsigned int period);

void twr_log(struct twr_node *node, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* For what a neighbour can cause at will: at most a line every few seconds. */
void twr_complain(struct twr_node *node, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Counts a frame that is refused, and names the cause. */
void twr_drop(struct twr_node *node, const struct twr_message *message, enum twr_drop cause);

struct twr_envelope {
	enum twr_frame_type type;
	uint64_t destination;
	uint64_t cluster;
	const uint8_t *key;
};

/* Under the cluster's key, if the node has joined. */
struct twr_envelope twr_envelope(const struct twr_node *node, enum twr_frame_type type,
				 uint64_t destination);
/* Returns the frame's size, or zero if @body overflowed. */
size_t twr_seal(struct twr_node *node, uint8_t bytes[TWR_FRAME_MAX], struct twr_envelope envelope,
		const struct twr_packer *body);
/* A NULL @mac is everyone. */
void twr_send(struct twr_node *node, unsigned int half, const uint8_t *mac,
	      struct twr_envelope envelope, const struct twr_packer *body);

/* A reply is begun, filled and sent; or it is a refusal, with a positive errno. */
void twr_reply_begin(struct twr_packer *reply);
void twr_reply(struct twr_node *node, int client, const struct twr_packer *reply);
void twr_refuse(struct twr_node *node, int client, int error, const char *format, ...)
	__attribute__((format(printf, 4, 5)));
/* These refuse the client unless all is well. */
bool twr_require_whole(struct twr_node *node, int client, const struct twr_unpacker *request);
bool twr_require_module(struct twr_node *node, int client);
bool twr_require_cluster(struct twr_node *node, int client);
/* Zeroed memory, or NULL and a refusal. */
void *twr_require_memory(struct twr_node *node, int client, size_t size);

#endif /* TWR_DAEMON_CORE_IO_H */
