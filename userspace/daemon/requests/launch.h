/* SPDX-License-Identifier: MIT */
/*
 * Benchmark workers on other nodes. A launch is the requester's end, and a worker the far one.
 * The launch repeats its order for as long as its client stays, and the worker dies without it.
 */
#ifndef TWR_DAEMON_REQUESTS_LAUNCH_H
#define TWR_DAEMON_REQUESTS_LAUNCH_H

#include "daemon/core/io.h"

#define TWR_MAX_WORKERS 8 /* running on one node */
#define TWR_LEASE_MS 15000

void twr_launch_request(struct twr_node *node, int client, struct twr_unpacker *request);
void twr_launches_hangup(struct twr_node *node, int client);
void twr_launches_receive(struct twr_node *node, struct twr_peer *peer,
			  struct twr_message *message);
void twr_workers_receive(struct twr_node *node, struct twr_peer *peer, struct twr_message *message);
void twr_workers_task_ended(struct twr_node *node, int task, const char *failure);
void twr_launches_turn(struct twr_node *node);
void twr_launches_stop(struct twr_node *node);

#endif /* TWR_DAEMON_REQUESTS_LAUNCH_H */
