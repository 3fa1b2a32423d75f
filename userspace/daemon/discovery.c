// SPDX-License-Identifier: MIT
#include "discovery.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "accord.h"

#define HURRY_MS 50
#define FRESH_MS (3 * TWR_HELLO_MS + TWR_HELLO_MS / 2)

struct hello {
	char host[TWR_HOST_SIZE];
	unsigned int place;
	struct twr_half half;
};

static void send_hello(struct twr_node *node, unsigned int place)
{
	const struct twr_half *half = &node->ports.halves[place];
	struct twr_packer out = TWR_PACKER(256);

	twr_pack_text(&out, node->host);
	twr_pack(&out, place, 1);
	twr_pack_text(&out, half->device);
	twr_pack_bytes(&out, half->mac, sizeof(half->mac));
	twr_pack(&out, half->mtu, 2);
	for (unsigned int kind = 0; kind < TWR_GID_KINDS; kind++)
		twr_pack_bytes(&out, half->gids[kind].raw, TWR_GID_SIZE);
	twr_send(node, place, NULL, twr_envelope(node, TWR_FRAME_HELLO, 0), &out);
}

static bool unpack_hello(struct twr_unpacker *in, struct hello *hello)
{
	char host[TWR_HOST_SIZE];

	memset(hello, 0, sizeof(*hello));
	twr_unpack_text(in, host, sizeof(host));
	twr_host_clean(hello->host, host);
	hello->place = twr_unpack(in, 1);
	twr_unpack_text(in, hello->half.device, sizeof(hello->half.device));
	twr_unpack_bytes(in, hello->half.mac, sizeof(hello->half.mac));
	hello->half.mtu = twr_unpack(in, 2);
	for (unsigned int kind = 0; kind < TWR_GID_KINDS; kind++)
		twr_unpack_bytes(in, hello->half.gids[kind].raw, TWR_GID_SIZE);
	return !in->bad && hello->place < TWR_HALVES;
}

void twr_discovery_hurry(struct twr_node *node)
{
	if (node->hurry_at < node->hello_at)
		node->hello_at = node->hurry_at;
}

static void drop_stranger(struct twr_stranger **slot)
{
	free(*slot);
	*slot = NULL;
}

void twr_discovery_turn(struct twr_node *node)
{
	if (!twr_every(node, &node->hello_at, TWR_HELLO_MS))
		return;
	node->hurry_at = node->now + HURRY_MS;
	for (unsigned int place = 0; place < TWR_HALVES; place++)
		send_hello(node, place);
	for (unsigned int i = 0; i < TWR_MAX_STRANGERS; i++) {
		if (node->strangers[i] && node->now >= node->strangers[i]->heard_at + TWR_SILENT_MS)
			drop_stranger(&node->strangers[i]);
	}
}

void twr_discovery_stop(struct twr_node *node)
{
	for (unsigned int i = 0; i < TWR_MAX_STRANGERS; i++)
		drop_stranger(&node->strangers[i]);
}

/* Strangers */

/* Its slot, or else an empty one, or else NULL. */
static struct twr_stranger **stranger_slot(struct twr_node *node, uint64_t id)
{
	struct twr_stranger **empty = NULL;

	for (unsigned int i = 0; i < TWR_MAX_STRANGERS; i++) {
		if (!node->strangers[i])
			empty = &node->strangers[i];
		else if (node->strangers[i]->id == id)
			return &node->strangers[i];
	}
	return empty;
}

void twr_stranger_describe(const struct twr_node *node, const struct twr_stranger *stranger,
			   char *text, size_t size)
{
	if (stranger->version != TWR_FRAME_VERSION)
		twr_format(
			text, size,
			"incompatible version: it speaks frame version %u and this node %u; install the same release on both",
			stranger->version, TWR_FRAME_VERSION);
	else if (!stranger->cluster)
		twr_format(text, size, "in no cluster; run 'twinrail join TOKEN' there");
	else if (!node->cluster)
		twr_format(text, size, "in a cluster; run 'twinrail invite' there for a token");
	else if (stranger->cluster != node->cluster)
		twr_format(text, size, "in another cluster");
	else
		twr_format(text, size, "has not shown that it holds this cluster's key");
}

void twr_discovery_stranger(struct twr_node *node, struct twr_message *message)
{
	struct twr_stranger **slot = stranger_slot(node, message->frame.source);
	const uint8_t *mac = message->mac;
	struct twr_stranger heard = {
		.id = message->frame.source,
		.cluster = message->frame.cluster,
		.version = message->frame.version,
		.heard_at = node->now,
	};
	char note[TWR_REASON_SIZE];
	struct hello hello;

	if (heard.version == TWR_FRAME_VERSION && !unpack_hello(&message->body, &hello))
		return;
	if (!slot)
		return;
	if (heard.version == TWR_FRAME_VERSION)
		twr_print(heard.host, "%s", hello.host);
	else if (*slot)
		twr_print(heard.host, "%s", (*slot)->host);
	else
		twr_print(heard.host, "%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2],
			  mac[3], mac[4], mac[5]);
	if (!*slot) {
		*slot = malloc(sizeof(heard));
		twr_stranger_describe(node, &heard, note, sizeof(note));
		twr_complain(node, "neighbour %s: %s", heard.host, note);
		twr_discovery_hurry(node);
	}
	if (*slot)
		**slot = heard;
}

/* Members */

/* A node that was set up afresh has a new id and the old addresses. Its former self is gone. */
static void forget_former_self(struct twr_node *node, const struct twr_peer *peer,
			       const uint8_t mac[TWR_MAC_SIZE])
{
	twr_for_each_peer(other, node) {
		bool same = false;

		if (other == peer || !twr_peer_is_silent(node, other))
			continue;
		for (unsigned int i = 0; i < TWR_HALVES; i++)
			same |= !memcmp(other->halves[i].mac, mac, TWR_MAC_SIZE) ||
				!memcmp(other->rails.of[i].mine.path.remote.mac, mac, TWR_MAC_SIZE);
		if (same) {
			twr_log(node, "%s has joined again, as %s", other->name, peer->host);
			twr_peer_forget(node, other, true);
		}
	}
}

static void learn(struct twr_node *node, struct twr_peer *peer, const struct hello *hello)
{
	struct twr_stranger **stranger = stranger_slot(node, peer->id);
	struct twr_half *half = &peer->halves[hello->place];

	if (stranger)
		drop_stranger(stranger);
	if (!*peer->host)
		twr_log(node, "found the peer %s", hello->host);
	if (strcmp(peer->host, hello->host) != 0) {
		twr_print(peer->host, "%s", hello->host);
		node->rename = true;
	}
	if (memcmp(half, &hello->half, sizeof(*half)) != 0) {
		*half = hello->half;
		twr_rails_retry(peer);
	}
	forget_former_self(node, peer, half->mac);
}

/* One hello may reach several halves, so each way has a counter of its own, not the window. */
static void take_hello(struct twr_node *node, struct twr_peer *peer, struct twr_message *message)
{
	uint64_t counter = message->frame.counter;
	struct twr_hearing *hearing;
	struct hello hello;

	if (!unpack_hello(&message->body, &hello) || hello.place % 2 != message->half % 2)
		return;
	hearing = &peer->hearings[message->half][hello.place / 2];
	if (counter <= peer->window.floor || counter <= hearing->counter ||
	    counter < peer->half_counters[hello.place])
		return;
	if (hearing->fresh_until <= node->now) {
		twr_discovery_hurry(node);
		twr_rails_retry(peer);
	}
	*hearing = (struct twr_hearing){ counter, node->now + FRESH_MS, true };
	peer->half_counters[hello.place] = counter;
	peer->heard_at = node->now;
	learn(node, peer, &hello);
}

static void send_nonce(struct twr_node *node, const struct twr_message *message,
		       enum twr_frame_type type, const uint8_t nonce[TWR_NONCE_SIZE])
{
	struct twr_packer out = TWR_PACKER(TWR_NONCE_SIZE);

	twr_pack_bytes(&out, nonce, TWR_NONCE_SIZE);
	twr_send(node, message->half, message->mac, twr_envelope(node, type, message->frame.source),
		 &out);
}

static void verify(struct twr_node *node, struct twr_peer *peer, const struct twr_frame *frame)
{
	peer->verified = true;
	peer->heard_at = node->now;
	memcpy(peer->run, frame->run, sizeof(peer->run));
	randombytes_buf(peer->challenge, sizeof(peer->challenge));
	twr_window_start(&peer->window, frame->counter);
	memset(peer->half_counters, 0, sizeof(peer->half_counters));
	for (unsigned int half = 0; half < TWR_HALVES; half++) {
		for (unsigned int port = 0; port < TWR_PORTS; port++) {
			peer->hearings[half][port].counter = 0;
			peer->hearings[half][port].fresh_until = 0;
		}
	}
	twr_accord_greet(peer);
}

static bool is_verified(const struct twr_peer *peer, const struct twr_frame *frame)
{
	return peer->verified && !memcmp(peer->run, frame->run, sizeof(peer->run));
}

struct twr_peer *twr_discovery_admit(struct twr_node *node, struct twr_message *message)
{
	struct twr_peer *peer = twr_peer_get(node, message->frame.source);
	const struct twr_frame *frame = &message->frame;
	struct twr_unpacker start = message->body;
	uint8_t nonce[TWR_NONCE_SIZE];

	if (!peer) {
		twr_complain(node, "no room for more than %d peers", TWR_MAX_PEERS);
		return NULL;
	}
	twr_unpack_bytes(&start, nonce, sizeof(nonce));
	if (frame->type == TWR_FRAME_CHALLENGE) {
		send_nonce(node, message, TWR_FRAME_RESPONSE, nonce);
		twr_discovery_hurry(node);
	}
	if (is_verified(peer, frame)) {
		if (frame->type == TWR_FRAME_HELLO) {
			take_hello(node, peer, message);
		} else if (*peer->name && twr_window_accept(&peer->window, frame->counter)) {
			peer->heard_at = node->now;
			return peer;
		}
	} else if (frame->type == TWR_FRAME_RESPONSE) {
		if (!sodium_memcmp(nonce, peer->challenge, sizeof(nonce)))
			verify(node, peer, frame);
	} else if (node->now >= peer->challenge_at) {
		peer->challenge_at = node->now + HURRY_MS;
		send_nonce(node, message, TWR_FRAME_CHALLENGE, peer->challenge);
	}
	return NULL;
}
