/* SPDX-License-Identifier: MIT */
/*
 * The rendezvous. A process claims a rank of a job, and its daemon repeats the claim to every
 * peer. Each claim has a nonce of its own. It is granted once every rank has announced the same
 * digest of all the nonces, so all of them know of one another, and none of an earlier run.
 */
#ifndef TWR_CLAIM_H
#define TWR_CLAIM_H

#include "edge.h"

void twr_claim_request(struct twr_node *node, int client, struct twr_unpacker *request);
void twr_claims_hangup(struct twr_node *node, int client);
void twr_claims_receive(struct twr_node *node, struct twr_peer *peer, struct twr_message *message);
void twr_claims_receive_stray(struct twr_node *node, struct twr_peer *peer,
			      struct twr_message *message);
void twr_claims_turn(struct twr_node *node);
void twr_claims_stop(struct twr_node *node);

#endif /* TWR_CLAIM_H */
