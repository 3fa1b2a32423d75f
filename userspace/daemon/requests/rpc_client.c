// SPDX-License-Identifier: MIT
#include "rpc_client.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "control/protocol.h"
#include "daemon/core/peer.h"
#include "daemon/core/route.h"
#include "daemon/discovery/absence.h"
#include "rpc_server.h"

#define PATIENCE_MS 2000

struct twr_rpc_client *twr_rpc_client_start(struct twr_node *node, uint64_t member,
					    const struct twr_rpc *rpc)
{
	struct twr_rpc_client *call = calloc(1, sizeof(*call));

	if (!call)
		return NULL;
	call->client = -1;
	call->member = member;
	call->rpc = *rpc;
	call->deadline = node->now + PATIENCE_MS;
	randombytes_buf(&call->serial, sizeof(call->serial));
	call->next = node->rpc_clients;
	node->rpc_clients = call;
	twr_due(node, node->now + 1);
	return call;
}

void twr_rpc_client_drop(struct twr_node *node, struct twr_rpc_client *call)
{
	const struct twr_peer *peer = twr_peer_find(node, call->member);
	struct twr_packer out = TWR_PACKER(8);
	struct twr_rpc_client **link = &node->rpc_clients;

	twr_pack(&out, call->serial, 8);
	if (peer)
		twr_peer_send(node, peer, TWR_FRAME_DISMISS, &out);
	else
		twr_rpc_server_dismiss(node, call->member, call->serial);
	while (*link != call)
		link = &(*link)->next;
	*link = call->next;
	free(call->answer);
	free(call);
}

static uint64_t member_named(const struct twr_node *node, const char *name)
{
	if (!*name || !strcmp(name, node->name))
		return node->identity.id;
	twr_for_each_peer(peer, node) {
		if (!strcmp(peer->name, name))
			return peer->id;
	}
	return 0;
}

void twr_rpc_client_request(struct twr_node *node, int client, struct twr_unpacker *request)
{
	char name[TWR_NAME_SIZE];
	struct twr_rpc rpc;
	struct twr_rpc_client *call;

	twr_unpack_text(request, name, sizeof(name));
	twr_rpc_unpack(request, &rpc);
	if (!twr_require_whole(node, client, request))
		return;
	if (!member_named(node, name)) {
		twr_refuse(node, client, ENOENT, "%s is not a member of this cluster", name);
		return;
	}
	call = twr_rpc_client_start(node, member_named(node, name), &rpc);
	if (call)
		call->client = client;
	else
		twr_refuse(node, client, ENOMEM, "twinraild is out of memory");
}

void twr_rpc_clients_hangup(struct twr_node *node, int client)
{
	for (struct twr_rpc_client *call = node->rpc_clients; call; call = call->next) {
		if (call->client == client) {
			twr_rpc_client_drop(node, call);
			return;
		}
	}
}

static void fail(struct twr_rpc_client *call, int error, const char *text)
{
	free(call->answer);
	call->answer = strdup(text);
	call->error = error;
	call->ended = true;
}

/* Pieces that follow a lost one are left for the next order. */
static void take_piece(struct twr_rpc_client *call, int error, size_t total, size_t offset,
		       const void *bytes, size_t length)
{
	if (!call->answer) {
		call->answer = total <= TWR_RPC_ANSWER_MAX ? calloc(1, total + 1) : NULL;
		call->total = total;
	}
	if (!call->answer) {
		fail(call, ENOMEM, "there is no room for the answer");
		return;
	}
	if (total != call->total || offset != call->length || length > total - offset)
		return;
	memcpy(call->answer + offset, bytes, length);
	call->length += length;
	call->error = error;
	call->ended = call->length == total;
	if (call->length >= call->asked_to)
		call->resend_at = 0;
}

void twr_rpc_clients_receive(struct twr_node *node, struct twr_peer *peer,
			     struct twr_message *message)
{
	struct twr_unpacker *in = &message->body;
	uint64_t serial = twr_unpack(in, 8);
	bool done = twr_unpack(in, 1);
	int error = (int)twr_unpack(in, 2);
	size_t total = twr_unpack(in, 4), offset = twr_unpack(in, 4);
	struct twr_unpacker piece = twr_unpack_record(in);

	for (struct twr_rpc_client *call = node->rpc_clients; call && !in->bad; call = call->next) {
		if (call->member != peer->id || call->serial != serial || call->ended)
			continue;
		call->deadline = node->now + PATIENCE_MS;
		if (done)
			take_piece(call, error, total, offset, piece.data, piece.left);
	}
}

static void ask_self(struct twr_node *node, struct twr_rpc_client *call)
{
	struct twr_outcome outcome =
		twr_rpc_server_order(node, call->member, call->serial, &call->rpc);

	if (outcome.done)
		take_piece(call, outcome.error, outcome.length, 0, outcome.text, outcome.length);
	else
		twr_due(node, node->now + TWR_RESEND_MS);
}

static void ask_peer(struct twr_node *node, struct twr_rpc_client *call)
{
	const struct twr_peer *peer = twr_peer_find(node, call->member);
	struct twr_packer out = TWR_PACKER(256);
	char text[TWR_REASON_SIZE];

	if (!peer || twr_peer_is_silent(node, peer) || twr_due(node, call->deadline)) {
		char note[TWR_REASON_SIZE] = "";

		if (peer)
			twr_absence_explain(node, peer, note);
		twr_print(text, "%s does not answer%s%s", twr_peer_name(node, call->member),
			  *note ? ": " : "", note);
		fail(call, ETIMEDOUT, text);
	} else if (twr_every(node, &call->resend_at, TWR_RESEND_MS)) {
		call->asked_to = call->length + (size_t)TWR_PIECES * TWR_PIECE_BYTES;
		twr_pack(&out, call->serial, 8);
		twr_pack(&out, call->length, 4);
		twr_rpc_pack(&out, &call->rpc);
		twr_peer_send(node, peer, TWR_FRAME_ORDER, &out);
	}
}

static void answer_client(struct twr_node *node, const struct twr_rpc_client *call)
{
	struct twr_packer reply = { .size = call->length + TWR_REPLY_MAX };

	if (call->error) {
		twr_refuse(node, call->client, call->error, "%s",
			   call->answer ? call->answer : strerror(call->error));
		return;
	}
	reply.data = twr_require_memory(node, call->client, reply.size);
	if (!reply.data)
		return;
	twr_reply_begin(&reply);
	twr_pack_bytes(&reply, call->answer, call->length);
	twr_reply(node, call->client, &reply);
	free(reply.data);
}

void twr_rpc_clients_turn(struct twr_node *node)
{
	for (struct twr_rpc_client *call = node->rpc_clients, *next; call; call = next) {
		next = call->next;
		if (!call->ended && call->member == node->identity.id)
			ask_self(node, call);
		else if (!call->ended)
			ask_peer(node, call);
		if (call->ended && call->client >= 0) {
			answer_client(node, call);
			twr_rpc_client_drop(node, call);
		}
	}
}

void twr_rpc_clients_stop(struct twr_node *node)
{
	while (node->rpc_clients)
		twr_rpc_client_drop(node, node->rpc_clients);
}
