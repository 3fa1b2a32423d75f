// SPDX-License-Identifier: MIT
#include "relay_order.h"

#include <errno.h>
#include <string.h>

#include "control/map.h"
#include "control/protocol.h"
#include "daemon/core/route.h"

static void send_order(struct twr_node *node, const uint8_t *secret, const uint64_t around[3])
{
	struct twr_packer order = TWR_PACKER(TWR_BODY_MAX);

	twr_pack_bytes(&order, secret, TWR_SECRET_SIZE);
	twr_pack(&order, around[0], sizeof(*around));
	twr_pack(&order, around[2], sizeof(*around));
	twr_peer_send(node, twr_peer_find(node, around[1]), TWR_FRAME_RELAY, &order);
}

void twr_relay_request(struct twr_node *node, int client, struct twr_unpacker *request)
{
	struct twr_packer reply = TWR_PACKER(TWR_REPLY_MAX);
	uint64_t route[UINT8_MAX + 1] = { node->identity.id };
	uint8_t secret[TWR_SECRET_SIZE];
	unsigned int hops;

	twr_unpack_bytes(request, secret, sizeof(secret));
	hops = twr_unpack(request, 1);
	for (unsigned int i = 1; i <= hops; i++)
		route[i] = twr_unpack(request, sizeof(*route));
	if (!twr_require_whole(node, client, request))
		return;
	for (unsigned int i = 1; i <= hops; i++) {
		if (hops >= TWR_MAX_NODES || !twr_peer_find(node, route[i])) {
			twr_refuse(node, client, EHOSTUNREACH, "the route leaves the cluster");
			return;
		}
	}
	for (unsigned int i = 1; i < hops; i++)
		send_order(node, secret, &route[i - 1]);
	twr_reply_begin(&reply);
	twr_reply(node, client, &reply);
}

void twr_relay_receive(struct twr_node *node, struct twr_peer *peer, struct twr_message *message)
{
	struct twr_relay_order order = { 0 };
	int error;

	twr_unpack_bytes(&message->body, order.secret, sizeof(order.secret));
	for (unsigned int i = 0; i < 2; i++) {
		const struct twr_peer *side = twr_peer_find(node, twr_unpack(&message->body, 8));

		if (!side || !side->installed || message->body.bad)
			return;
		twr_print(order.peers[i], "%s", side->name);
	}
	error = node->ops->relay(node, &order);
	if (error)
		twr_complain(node, "cannot relay for %s: %s", peer->name, strerror(-error));
}
