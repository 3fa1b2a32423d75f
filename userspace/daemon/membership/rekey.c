// SPDX-License-Identifier: MIT
#include "rekey.h"

#include <sodium.h>
#include <string.h>

#include "daemon/discovery/claim.h"
#include "daemon/discovery/gossip.h"
#include "daemon/discovery/hello.h"
#include "daemon/discovery/members.h"
#include "daemon/discovery/peers.h"
#include "lineage.h"

/* By then a node has learnt of every member on the list that it was given. */
#define MEMBERS_MS 10000

struct offer {
	uint8_t key[TWR_KEY_SIZE];
	struct twr_lineage lineage;
	struct twr_member_list members;
};

static const struct twr_pack_field offer_format[] = {
	TWR_FIELD(offer, key, TWR_AS_BYTES),
	TWR_FIELD(offer, lineage, TWR_AS(twr_lineage_format)),
	TWR_COUNTED(offer, members.prints, members.count, 1, TWR_AS_BYTES),
	{ 0 },
};

struct boxed_offer {
	uint8_t sender[TWR_KEY_SIZE], nonce[crypto_box_NONCEBYTES];
	struct twr_unpacker box;
};

static const struct twr_pack_field boxed_format[] = {
	TWR_FIELD(boxed_offer, sender, TWR_AS_BYTES),
	TWR_FIELD(boxed_offer, nonce, TWR_AS_BYTES),
	TWR_FIELD(boxed_offer, box, TWR_AS_REST),
	{ 0 },
};

/* The member list */

static void print_of(uint8_t print[TWR_PRINT_SIZE], uint64_t id,
		     const uint8_t public_key[TWR_KEY_SIZE])
{
	struct twr_packer out = TWR_PACKER(8);

	twr_pack(&out, id, 8);
	twr_derive(print, TWR_PRINT_SIZE, public_key, "member", out.data, out.length);
}

static bool is_on(const struct twr_member_list *members, uint64_t id,
		  const uint8_t public_key[TWR_KEY_SIZE])
{
	uint8_t print[TWR_PRINT_SIZE];

	print_of(print, id, public_key);
	for (unsigned int i = 0; i < members->count; i++) {
		if (!memcmp(members->prints[i], print, TWR_PRINT_SIZE))
			return true;
	}
	return false;
}

/* This node and its pinned peers, but not @without, and only those on @within if there is one. */
static void list_members(const struct twr_node *node, struct twr_member_list *members,
			 const struct twr_member_list *within, const struct twr_peer *without)
{
	members->count = 1;
	print_of(members->prints[0], node->identity.id, node->public_key);
	twr_for_each_peer(peer, node) {
		if (peer != without && twr_is_pinned(peer->public_key) &&
		    (!within || is_on(within, peer->id, peer->public_key)))
			print_of(members->prints[members->count++], peer->id, peer->public_key);
	}
}

/* Changing the key */

/* Nothing that was learnt under the old key is trusted further than the member list vouches for it. */
static void purge(struct twr_node *node, const struct twr_member_list *members)
{
	twr_for_each_place(peer, node->peers) {
		if (is_on(members, peer->id, peer->public_key)) {
			peer->verified = false;
			peer->ping_at = node->now + TWR_RESEND_MS;
		} else {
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

	twr_members_draft(node, &identity);
	memcpy(identity.key, offer->key, TWR_KEY_SIZE);
	identity.lineage = offer->lineage;
	for (unsigned int i = 0; i < identity.member_count; i++) {
		if (is_on(&offer->members, identity.members[i].id, identity.members[i].public_key))
			identity.members[kept++] = identity.members[i];
	}
	identity.member_count = kept;
	identity.departure_count = 0;
	error = twr_members_save(node, &identity);
	if (error)
		return error;
	twr_members_assume(node, &identity);
	purge(node, &offer->members);
	twr_claims_rekey(node);
	twr_hello_hurry(node);
	node->members = offer->members;
	node->members_until = node->now + MEMBERS_MS;
	twr_log(node, "the cluster has a new key, number %u", offer->lineage.epoch);
	return 0;
}

/* Offers */

static bool is_newer(const struct twr_node *node, uint32_t epoch, uint64_t cluster)
{
	uint32_t own = node->identity.lineage.epoch;

	return epoch != own ? epoch > own : cluster > node->cluster;
}

void twr_rekey_offer(struct twr_node *node, const struct twr_non_member *non_member,
		     const struct twr_message *message)
{
	struct twr_peer *peer = non_member ? twr_peer_find(node, non_member->id) : NULL;
	struct offer offer = { .lineage = node->identity.lineage, .members = node->members };
	struct twr_packer plain = TWR_PACKER(TWR_BODY_MAX);
	uint8_t box[TWR_BODY_MAX + crypto_box_MACBYTES];
	struct boxed_offer boxed;

	if (!peer || !twr_is_pinned(peer->public_key) || node->now < peer->offer_at ||
	    !node->identity.lineage.epoch || non_member->cluster == node->cluster ||
	    is_newer(node, non_member->epoch, non_member->cluster))
		return;
	peer->offer_at = node->now + TWR_HURRY_MS;
	if (node->now >= node->members_until)
		list_members(node, &offer.members, NULL, NULL);
	memcpy(offer.key, node->identity.key, TWR_KEY_SIZE);
	twr_pack_fields(&plain, offer_format, &offer);
	randombytes_buf(boxed.nonce, sizeof(boxed.nonce));
	if (crypto_box_easy(box, plain.data, plain.length, boxed.nonce, peer->public_key,
			    node->identity.secret))
		return;
	memcpy(boxed.sender, node->public_key, TWR_KEY_SIZE);
	boxed.box = twr_view(box, plain.length + crypto_box_MACBYTES);
	twr_send(node, message->half, message->mac, twr_envelope(node, TWR_FRAME_REKEY, peer->id),
		 TWR_BODY(boxed_format, &boxed));
}

static bool open_offer(const struct twr_node *node, struct twr_unpacker *in,
		       struct boxed_offer *boxed, struct offer *offer)
{
	uint8_t bytes[TWR_BODY_MAX];
	struct twr_unpacker plain;

	if (!twr_unpack_fields(in, boxed_format, boxed) ||
	    crypto_box_open_easy(bytes, boxed->box.data, boxed->box.left, boxed->nonce,
				 boxed->sender, node->identity.secret))
		return false;
	plain = twr_view(bytes, boxed->box.left - crypto_box_MACBYTES);
	return twr_unpack_fields(&plain, offer_format, offer);
}

/* Whoever was removed on one side may know the other side's key, so neither will do. */
static void merge(struct twr_node *node, const struct offer *theirs)
{
	struct offer both = { .lineage = node->identity.lineage };

	randombytes_buf(both.key, sizeof(both.key));
	twr_lineage_merge(&both.lineage, &theirs->lineage);
	list_members(node, &both.members, &theirs->members, NULL);
	adopt(node, &both);
}

/* Our marks show that the sender has held our key. Without them, it must be a member we know. */
void twr_rekey_receive(struct twr_node *node, struct twr_message *message)
{
	const struct twr_peer *peer = twr_peer_find(node, message->frame.source);
	const struct twr_lineage *ours = &node->identity.lineage;
	struct boxed_offer boxed;
	struct offer offer = { 0 };

	if (!node->cluster || node->change.erased || message->frame.cluster == node->cluster)
		return;
	if (!open_offer(node, &message->body, &boxed, &offer)) {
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
	else if (peer && !memcmp(peer->public_key, boxed.sender, TWR_KEY_SIZE))
		merge(node, &offer);
	else
		twr_drop(node, message, TWR_DROP_FORGED);
}

/* Rotations that start here */

int twr_rekey_start(struct twr_node *node, const struct twr_peer *without)
{
	struct offer offer = { .lineage = node->identity.lineage };
	uint64_t mark;

	randombytes_buf(offer.key, sizeof(offer.key));
	randombytes_buf(&mark, sizeof(mark));
	twr_lineage_extend(&offer.lineage, mark);
	list_members(node, &offer.members, NULL, without);
	return adopt(node, &offer);
}
