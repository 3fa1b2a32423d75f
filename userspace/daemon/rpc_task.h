/* SPDX-License-Identifier: MIT */
#ifndef TWR_DAEMON_RPC_TASK_H
#define TWR_DAEMON_RPC_TASK_H

#include "daemon/requests/rpc_server.h"
#include "loop.h"

struct twr_facts;

struct twr_rpc_task {
	const struct twr_settings *settings;
	const struct twr_node *node;
	const struct twr_rpc_server *server;
};

/* A task's body, for a struct twr_rpc_task: does the RPC, and leaves its answer. */
int twr_rpc_run(const void *argument);
/* In a task: gathers this node's facts, and sends nothing to any peer. Returns 0 or -errno. */
int twr_gather_quietly(const struct twr_settings *settings, const struct twr_node *node,
		       struct twr_facts *facts);

#endif /* TWR_DAEMON_RPC_TASK_H */
