/* SPDX-License-Identifier: MIT */
/*
 * The client of an RPC. It repeats its order until it has the whole answer, and the server
 * ends if the orders stop.
 */
#ifndef TWR_DAEMON_REQUESTS_RPC_CLIENT_H
#define TWR_DAEMON_REQUESTS_RPC_CLIENT_H

#include "control/rpc.h"
#include "daemon/core/io.h"

/* An answer comes in pieces, this many for each order. */
#define TWR_PIECE_BYTES 1280U
#define TWR_PIECES 16U

struct twr_rpc_client {
	struct twr_rpc_client *next;
	int client; /* or -1 for the node itself, which drops the call once it has ended */
	uint64_t member, serial;
	struct twr_rpc rpc;
	uint64_t resend_at, deadline;
	size_t asked_to; /* where the pieces that the last order asked for end */

	bool ended;
	int error; /* an errno */
	size_t length, total;
	char *answer; /* or what went wrong; NULL if it is empty */
};

/* @member may be this node. NULL if there is no memory. */
struct twr_rpc_client *twr_rpc_client_start(struct twr_node *node, uint64_t member,
					    const struct twr_rpc *rpc);
void twr_rpc_client_drop(struct twr_node *node, struct twr_rpc_client *call);

void twr_rpc_client_request(struct twr_node *node, int client, struct twr_unpacker *request);
void twr_rpc_clients_hangup(struct twr_node *node, int client);
void twr_rpc_clients_receive(struct twr_node *node, struct twr_peer *peer,
			     struct twr_message *message);
void twr_rpc_clients_turn(struct twr_node *node);
void twr_rpc_clients_stop(struct twr_node *node);

#endif /* TWR_DAEMON_REQUESTS_RPC_CLIENT_H */
