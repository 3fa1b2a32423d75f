/* SPDX-License-Identifier: MIT */
/*
 * Keeps the kernel's part of the cluster address in step with the map. On a node to which set-up
 * has given no address, it changes nothing.
 */
#ifndef TWR_DAEMON_ROUTER_H
#define TWR_DAEMON_ROUTER_H

#include <sys/un.h>

#include "daemon/core/settings.h"
#include "daemon/os/task.h"
#include "routing/routing.h"

struct twr_router {
	struct twr_routing routing; /* what the kernel should hold */
	struct twr_half_name {
		uint32_t ifindex;
		char netdev[IF_NAMESIZE];
	} names[TWR_HALVES]; /* the halves as last seen, to notice a renaming */
	struct sockaddr_un names_file; /* holds the bytes of @names, for the next daemon */
	uint64_t look_at, check_at, install_at, prune_at, firewall_at;
	uint32_t barred; /* the address that the machine's own rules keep it from having, or zero */
	int firewall_task;
	bool closing; /* the firewall is still open for an earlier address */
	bool leftovers; /* the kernel still holds part of an earlier address */
	bool outside; /* the node was in no cluster at the last turn */
	char fault[TWR_REASON_SIZE], firewall_fault[TWR_REASON_SIZE];
};

/* Loads the names that the last daemon saved. Returns 0 or -errno, with twr_last_error() set. */
int twr_router_open(struct twr_router *router);
/* Call it after the node's turn. */
void twr_router_turn(struct twr_router *router, struct twr_node *node, struct twr_tasks *tasks,
		     const struct twr_settings *settings);
void twr_router_task_ended(struct twr_router *router, struct twr_node *node, int task,
			   const char *failure);
/* After the tasks have been stopped. What is installed stays. */
void twr_router_stop(const struct twr_router *router, struct twr_node *node);

#endif /* TWR_DAEMON_ROUTER_H */
