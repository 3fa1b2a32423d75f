/* SPDX-License-Identifier: MIT */
/* The daemon answers offers in the name of a channel's end that cannot. */
#ifndef TWR_DAEMON_CORE_PROXY_H
#define TWR_DAEMON_CORE_PROXY_H

#include "engine/wire.h"

/*
 * Returns whether @message is an offer that wants an answer from an end which its sender has met.
 * If so, @reply is how a message of @type from that end begins.
 */
static inline bool twr_proxy_reply(struct twr_wire_control *reply, enum twr_wire_type type,
				   const void *message, size_t size)
{
	struct twr_wire_offer offer;

	if (size < sizeof(offer))
		return false;
	memcpy(&offer, message, sizeof(offer));
	*reply = offer.control;
	reply->header.type = cpu_to_le16(type);
	reply->nonce = offer.control.peer_nonce;
	reply->peer_nonce = offer.control.nonce;
	return le16_to_cpu(offer.control.header.type) == TWR_WIRE_OFFER && reply->nonce &&
	       !(le32_to_cpu(offer.flags) & TWR_OFFER_OPEN);
}

#endif /* TWR_DAEMON_CORE_PROXY_H */
