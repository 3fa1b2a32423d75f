/* SPDX-License-Identifier: MIT */
/* The server of an RPC. A node serves at most one probe at a time. */
#ifndef TWR_DAEMON_REQUESTS_RPC_SERVER_H
#define TWR_DAEMON_REQUESTS_RPC_SERVER_H

#include "control/rpc.h"
#include "echo.h"

/* A task leaves its answer here, in memory that it shares with the daemon. */
struct twr_answer {
	uint32_t length;
	int32_t error; /* an errno; the task's failure then says more */
	char text[TWR_RPC_ANSWER_MAX];
};

struct twr_rpc_server {
	struct twr_rpc_server *next;
	uint64_t asker, serial;
	struct twr_rpc rpc;
	uint64_t lease_until, deadline;
	struct twr_echoes echoes; /* which go before the facts */
	int task;
	struct twr_answer *answer;
	bool done, announced;
	int error;
	char failure[TWR_REASON_SIZE];
};

struct twr_outcome {
	bool done;
	int error;
	const char *text; /* the answer or the failure; valid until the server ends */
	size_t length;
};

/* Starts the server unless it has been, and keeps it for a while longer. */
struct twr_outcome twr_rpc_server_order(struct twr_node *node, uint64_t asker, uint64_t serial,
					const struct twr_rpc *rpc);
void twr_rpc_server_dismiss(struct twr_node *node, uint64_t asker, uint64_t serial);
/* Whether an unasked probe could start now and disturb nothing. */
bool twr_rpc_servers_idle(struct twr_node *node);

void twr_rpc_servers_receive(struct twr_node *node, struct twr_peer *peer,
			     struct twr_message *message);
void twr_rpc_servers_receive_dismiss(struct twr_node *node, struct twr_peer *peer,
				     struct twr_message *message);
void twr_rpc_servers_receive_echoed(struct twr_node *node, struct twr_peer *peer,
				    struct twr_message *message);
void twr_rpc_servers_task_ended(struct twr_node *node, int task, const char *failure);
void twr_rpc_servers_turn(struct twr_node *node);
void twr_rpc_servers_stop(struct twr_node *node);

#endif /* TWR_DAEMON_REQUESTS_RPC_SERVER_H */
