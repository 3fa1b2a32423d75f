/* SPDX-License-Identifier: MIT */
/* Why a member is not heard. `twinrail status`, alerts and a job's error all get it from here. */
#ifndef TWR_DAEMON_DISCOVERY_ABSENCE_H
#define TWR_DAEMON_DISCOVERY_ABSENCE_H

#include "daemon/core/io.h"

/* @note is left empty if nothing is amiss. Returns the fault for its channels, if not the path. */
enum twr_fault twr_absence_explain(struct twr_node *node, const struct twr_peer *peer,
				   char note[TWR_REASON_SIZE]);
/* Answers an engine's offer to a member that is absent for such a reason. */
void twr_absence_excuse(struct twr_node *node, const struct twr_peer *peer, const uint8_t *message,
			size_t size);
/* Asks by ARP whether the node of a silent neighbour is there, which needs no daemon on it. */
void twr_absence_turn(struct twr_node *node);
/* The node at @mac has answered the ARP request. */
void twr_absence_arp_reply(struct twr_node *node, const uint8_t mac[TWR_MAC_SIZE]);

/* @run has taken the place of @displaced under one id. */
void twr_rivalry_note(const struct twr_node *node, struct twr_rivalry *rivalry,
		      const uint8_t run[TWR_NONCE_SIZE], const uint8_t displaced[TWR_NONCE_SIZE]);

#endif /* TWR_DAEMON_DISCOVERY_ABSENCE_H */
