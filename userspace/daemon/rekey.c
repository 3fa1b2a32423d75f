// SPDX-License-Identifier: MIT
#include "rekey.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "claim.h"
#include "gossip.h"
#include "hello.h"
#include "lib/membership.h"
#include "lineage.h"
#include "members.h"

#define PRINT_SIZE 16
/* By then a node has learnt of every member on the roll that it was given. */
#define ROLL_MS 10000

struct roll {
	unsigned int count;
	uint8_t prints[TWR_MAX_NODES][PRINT_SIZE];
};

struct offer {
	uint8_t key[TWR_KEY_SIZE];
	struct twr_lineage lineage;
	struct roll roll;
};

/* Kept for a while after the key has changed. */
struct twr_rotation {
	struct roll roll;
	uint64_t until;

	int client; /* who asked for it here and still waits, or negative */
	uint64_t deadline;
	unsigned int count;
	struct {
		uint64_t id;
		char name[TWR_NAME_SIZE];
		bool awaited, removed;
	} members[TWR_MAX_NODES];
};

/* The roll */

static void print_of(uint8_t print[PRINT_SIZE], uint64_t id, const uint8_t public_key[TWR_KEY_SIZE])
{
	struct twr_packer out = TWR_PACKER(8);

	twr_pack(&out, id, 8);
	twr_derive(print, PRINT_SIZE, public_key, "member", out.data, out.length);
}

static bool is_on(const struct roll *roll, uint64_t id, const uint8_t public_key[TWR_KEY_SIZE])
{
	uint8_t print[PRINT_SIZE];

	print_of(print, id, public_key);
	for (unsigned int i = 0; i < roll->count; i++) {
		if (!memcmp(roll->prints[i], print, PRINT_SIZE))
			return true;
	}
	return false;
}

/* This node and its pinned peers, but not @without, and only those on @within if there is one. */
static void call_roll(const struct twr_node *node, struct roll *roll, const struct roll *within,
		      const struct twr_peer *without)
{
	roll->count = 1;
	print_of(roll->prints[0], node->identity.id, node->public_key);
	twr_for_each_peer(peer, node) {
		if (peer != without && twr_is_pinned(peer->public_key) &&
		    (!within || is_on(within, peer->id, peer->public_key)))
			print_of(roll->prints[roll->count++], peer->id, peer->public_key);
	}
}

/* Changing the key */

/* Nothing that was learnt under the old key is trusted further than the roll vouches for it. */
static void purge(struct twr_node *node, const struct roll *roll)
{
	for (unsigned int i = 0; i < TWR_MAX_PEERS; i++) {
		struct twr_peer *peer = node->peers[i];

		if (peer && is_on(roll, peer->id, peer->public_key)) {
			peer->verified = false;
			peer->ping_at = node->now + TWR_RESEND_MS;
		} else if (peer) {
			if (*peer->host)
				twr_log(node, "%s is no longer a member", peer->host);
			twr_peer_forget(node, peer, true);
		}
	}
	twr_gossip_start_over(node);
}

/* The key and the members go to disk together, before either is used. Returns 0 or -errno. */
static int adopt(struct twr_node *node, const struct offer *offer)
{
	struct twr_identity identity;
	unsigned int kept = 0;
	int error;

	if (!node->rotation) {
		node->rotation = calloc(1, sizeof(*node->rotation));
		if (!node->rotation)
			return -ENOMEM;
		node->rotation->client = -1;
	}
	twr_members_draft(node, &identity);
	memcpy(identity.key, offer->key, TWR_KEY_SIZE);
	identity.lineage = offer->lineage;
	for (unsigned int i = 0; i < identity.member_count; i++) {
		if (is_on(&offer->roll, identity.members[i].id, identity.members[i].public_key))
			identity.members[kept++] = identity.members[i];
	}
	identity.member_count = kept;
	identity.departure_count = 0;
	error = node->ops->save(node, &identity);
	if (error)
		return error;
	twr_members_assume(node, &identity);
	purge(node, &offer->roll);
	twr_claims_rekey(node);
	twr_hello_hurry(node);
	node->rotation->roll = offer->roll;
	node->rotation->until = node->now + ROLL_MS;
	twr_log(node, "the cluster has a new key, number %u", offer->lineage.epoch);
	return 0;
}

/* Offers */

static bool is_newer(const struct twr_node *node, uint32_t epoch, uint64_t cluster)
{
	uint32_t own = node->identity.lineage.epoch;

	return epoch != own ? epoch > own : cluster > node->cluster;
}

void twr_rekey_offer(struct twr_node *node, const struct twr_stranger *stranger,
		     const struct twr_message *message)
{
	struct twr_peer *peer = stranger ? twr_peer_find(node, stranger->id) : NULL;
	struct twr_packer plain = TWR_PACKER(TWR_BODY_MAX), out = TWR_PACKER(TWR_BODY_MAX);
	uint8_t nonce[crypto_box_NONCEBYTES], box[TWR_BODY_MAX + crypto_box_MACBYTES];
	struct roll roll;

	if (!peer || !twr_is_pinned(peer->public_key) || node->now < peer->offer_at ||
	    !node->identity.lineage.epoch || stranger->cluster == node->cluster ||
	    is_newer(node, stranger->epoch, stranger->cluster))
		return;
	peer->offer_at = node->now + TWR_HURRY_MS;
	if (node->rotation && node->now < node->rotation->until)
		roll = node->rotation->roll;
	else
		call_roll(node, &roll, NULL, NULL);
	twr_pack_bytes(&plain, node->identity.key, TWR_KEY_SIZE);
	twr_lineage_pack(&plain, &node->identity.lineage);
	twr_pack(&plain, roll.count, 1);
	twr_pack_bytes(&plain, roll.prints, (size_t)roll.count * PRINT_SIZE);
	randombytes_buf(nonce, sizeof(nonce));
	if (crypto_box_easy(box, plain.data, plain.length, nonce, peer->public_key,
			    node->identity.secret))
		return;
	twr_pack_bytes(&out, node->public_key, TWR_KEY_SIZE);
	twr_pack_bytes(&out, nonce, sizeof(nonce));
	twr_pack_bytes(&out, box, plain.length + crypto_box_MACBYTES);
	twr_send(node, message->half, message->mac, twr_envelope(node, TWR_FRAME_REKEY, peer->id),
		 &out);
}

static bool open_offer(const struct twr_node *node, struct twr_unpacker *in,
		       uint8_t sender[TWR_KEY_SIZE], struct offer *offer)
{
	uint8_t nonce[crypto_box_NONCEBYTES], bytes[TWR_BODY_MAX];
	struct twr_unpacker plain = { .data = bytes };

	twr_unpack_bytes(in, sender, TWR_KEY_SIZE);
	twr_unpack_bytes(in, nonce, sizeof(nonce));
	if (in->bad ||
	    crypto_box_open_easy(bytes, in->data, in->left, nonce, sender, node->identity.secret))
		return false;
	plain.left = in->left - crypto_box_MACBYTES;
	twr_unpack_bytes(&plain, offer->key, TWR_KEY_SIZE);
	twr_lineage_unpack(&plain, &offer->lineage);
	offer->roll.count = twr_unpack(&plain, 1);
	if (offer->roll.count > TWR_MAX_NODES)
		return false;
	twr_unpack_bytes(&plain, offer->roll.prints, (size_t)offer->roll.count * PRINT_SIZE);
	return !plain.bad;
}

/* Whoever was removed on one side may know the other side's key, so neither will do. */
static void merge(struct twr_node *node, const struct offer *theirs)
{
	struct offer both = { .lineage = node->identity.lineage };

	randombytes_buf(both.key, sizeof(both.key));
	twr_lineage_merge(&both.lineage, &theirs->lineage);
	call_roll(node, &both.roll, &theirs->roll, NULL);
	adopt(node, &both);
}

/* Our marks show that the sender has held our key. Without them, it must be a member we know. */
void twr_rekey_receive(struct twr_node *node, struct twr_message *message)
{
	const struct twr_peer *peer = twr_peer_find(node, message->frame.source);
	const struct twr_lineage *ours = &node->identity.lineage;
	uint8_t sender[TWR_KEY_SIZE];
	struct offer offer = { 0 };

	if (!node->cluster || node->leaving || message->frame.cluster == node->cluster)
		return;
	if (!open_offer(node, &message->body, sender, &offer)) {
		twr_drop(node, message, TWR_DROP_FORGED);
		return;
	}
	if (!is_newer(node, offer.lineage.epoch, twr_cluster_id(offer.key)))
		return;
	if (offer.lineage.epoch - ours->epoch > TWR_ROTATIONS_MISSED)
		twr_complain(node, "refused a key that is more than %d rotations ahead of ours",
			     TWR_ROTATIONS_MISSED);
	else if (twr_lineage_follows(&offer.lineage, ours))
		adopt(node, &offer);
	else if (peer && !memcmp(peer->public_key, sender, TWR_KEY_SIZE))
		merge(node, &offer);
	else
		twr_drop(node, message, TWR_DROP_FORGED);
}

/* The client */

static bool require_member(struct twr_node *node, int client, const char *name,
			   const struct twr_peer **found)
{
	twr_for_each_peer(peer, node) {
		if (!strcmp(peer->name, name))
			*found = peer;
	}
	if (!*name || *found)
		return true;
	if (!strcmp(name, node->name))
		twr_refuse(node, client, EINVAL,
			   "%s is this node; run 'twinrail leave' here, or remove it from another",
			   name);
	else
		twr_refuse(node, client, ENOENT,
			   "%s is not a member of this cluster; 'twinrail status' lists them",
			   name);
	return false;
}

/* A member that is there, but whose key has yet to arrive, would be left out. */
static bool require_settled(struct twr_node *node, int client, const struct twr_peer *removed)
{
	if (node->rotation && node->rotation->client >= 0) {
		twr_refuse(node, client, EBUSY, "the key is already being changed on %s",
			   node->name);
		return false;
	}
	twr_for_each_peer(peer, node) {
		if (peer != removed && !twr_is_pinned(peer->public_key) &&
		    !twr_peer_is_silent(node, peer)) {
			twr_refuse(
				node, client, EBUSY,
				"%s has not shown a key of its own yet; try again, or read its log",
				peer->name);
			return false;
		}
	}
	return true;
}

void twr_rotate_request(struct twr_node *node, int client, struct twr_unpacker *request)
{
	struct twr_rotation report = { .client = client };
	struct offer offer = { .lineage = node->identity.lineage };
	const struct twr_peer *removed = NULL;
	char name[2 * TWR_NAME_SIZE];
	uint64_t mark;
	int error;

	report.deadline = node->now + twr_unpack(request, 4);
	twr_unpack_text(request, name, sizeof(name));
	if (!twr_require_whole(node, client, request) || !twr_require_idle(node, client) ||
	    !twr_require_cluster(node, client) || !require_member(node, client, name, &removed) ||
	    !require_settled(node, client, removed))
		return;
	twr_for_each_peer(peer, node) {
		report.members[report.count].id = peer->id;
		report.members[report.count].awaited = !twr_peer_is_silent(node, peer);
		report.members[report.count].removed = peer == removed;
		memcpy(report.members[report.count++].name, peer->name, TWR_NAME_SIZE);
	}
	randombytes_buf(offer.key, sizeof(offer.key));
	randombytes_buf(&mark, sizeof(mark));
	twr_lineage_extend(&offer.lineage, mark);
	call_roll(node, &offer.roll, NULL, removed);
	error = adopt(node, &offer);
	if (error) {
		twr_refuse(node, client, -error,
			   "twinraild cannot save the new key, and keeps the old: %s",
			   strerror(-error));
		return;
	}
	report.roll = node->rotation->roll;
	report.until = node->rotation->until;
	*node->rotation = report;
}

static enum twr_keyed outcome(const struct twr_node *node, unsigned int index)
{
	const struct twr_peer *peer = twr_peer_find(node, node->rotation->members[index].id);

	if (!peer)
		return node->rotation->members[index].removed ? TWR_KEYED_REMOVED :
								TWR_KEYED_DROPPED;
	return peer->verified ? TWR_KEYED_DONE : TWR_KEYED_PENDING;
}

static void report_when_done(struct twr_node *node, struct twr_rotation *rotation)
{
	struct twr_packer reply = TWR_PACKER(TWR_ROTATE_REPLY_MAX);

	for (unsigned int i = 0; i < rotation->count && !twr_due(node, rotation->deadline); i++) {
		if (rotation->members[i].awaited && outcome(node, i) == TWR_KEYED_PENDING)
			return;
	}
	twr_reply_begin(&reply);
	twr_pack(&reply, node->identity.lineage.epoch, 4);
	twr_pack(&reply, rotation->count, 1);
	for (unsigned int i = 0; i < rotation->count; i++) {
		size_t begin = twr_pack_begin(&reply);

		twr_pack_text(&reply, rotation->members[i].name);
		twr_pack(&reply, outcome(node, i), 1);
		twr_pack_end(&reply, begin);
	}
	twr_reply(node, rotation->client, &reply);
	rotation->client = -1;
}

void twr_rekey_turn(struct twr_node *node)
{
	if (node->rotation && node->rotation->client >= 0)
		report_when_done(node, node->rotation);
	else if (node->rotation && node->now >= node->rotation->until)
		twr_rekey_stop(node);
}

void twr_rekey_hangup(struct twr_node *node, int client)
{
	if (node->rotation && node->rotation->client == client)
		node->rotation->client = -1;
}

void twr_rekey_abandon(struct twr_node *node)
{
	if (node->rotation && node->rotation->client >= 0)
		twr_refuse(node, node->rotation->client, ENOTCONN, "%s has left the cluster",
			   node->name);
	twr_rekey_stop(node);
}

void twr_rekey_stop(struct twr_node *node)
{
	free(node->rotation);
	node->rotation = NULL;
}
