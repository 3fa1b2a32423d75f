/* SPDX-License-Identifier: MIT */
/* Answering `twinrail status`. Only the sender of a put can count it, so the peers are asked. */
#ifndef TWR_DAEMON_REQUESTS_STATUS_H
#define TWR_DAEMON_REQUESTS_STATUS_H

#include "daemon/core/io.h"

void twr_status_query_start(struct twr_node *node, int client, struct twr_unpacker *request);
void twr_status_query_hangup(struct twr_node *node, int client);
void twr_status_query_receive_count(struct twr_node *node, struct twr_peer *peer,
				    struct twr_message *message);
void twr_status_query_receive_counts(struct twr_node *node, struct twr_peer *peer,
				     struct twr_message *message);
void twr_status_query_turn(struct twr_node *node);
void twr_status_query_stop(struct twr_node *node);

#endif /* TWR_DAEMON_REQUESTS_STATUS_H */
