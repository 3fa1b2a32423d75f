/* SPDX-License-Identifier: MIT */
/* Answering `twinrail status`. Only the sender of a put can count it, so the peers are asked. */
#ifndef TWR_DAEMON_REQUESTS_STATUS_H
#define TWR_DAEMON_REQUESTS_STATUS_H

#include "daemon/core/io.h"

void twr_census_request(struct twr_node *node, int client, struct twr_unpacker *request);
void twr_census_hangup(struct twr_node *node, int client);
void twr_census_receive_count(struct twr_node *node, struct twr_peer *peer,
			      struct twr_message *message);
void twr_census_receive_counts(struct twr_node *node, struct twr_peer *peer,
			       struct twr_message *message);
void twr_census_turn(struct twr_node *node);
void twr_census_stop(struct twr_node *node);

#endif /* TWR_DAEMON_REQUESTS_STATUS_H */
