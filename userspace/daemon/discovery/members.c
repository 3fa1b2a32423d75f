// SPDX-License-Identifier: MIT
#include "members.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "daemon/core/route.h"
#include "peers.h"

#define SAVE_MS 200
#define SAVE_AGAIN_MS 30000

_Static_assert(crypto_box_PUBLICKEYBYTES == TWR_KEY_SIZE, "a member's public key");
_Static_assert(crypto_box_SECRETKEYBYTES == TWR_KEY_SIZE, "a member's secret");

void twr_members_assume(struct twr_node *node, const struct twr_identity *identity)
{
	struct twr_lineage *lineage = &node->identity.lineage;

	node->identity = *identity;
	node->members_until = 0;
	node->cluster = twr_cluster_id(identity->key);
	twr_derive(node->frame_key, sizeof(node->frame_key), identity->key, "frame", "", 0);
	/* A cluster's first key had no rotation to draw a mark for it. */
	if (!lineage->count)
		lineage->marks[lineage->count++] = twr_derive_number(identity->key, "mark");
	twr_node_remap(node);
}

/* It gets an advert, so that a newcomer also learns of the members that are switched off. */
static void remember(struct twr_node *node, const struct twr_member *member)
{
	struct twr_peer *peer = twr_peer_get(node, member->id);
	struct twr_advert_fields fields = { .id = member->id,
					    .traffic_class = member->traffic_class,
					    .address = member->address };

	if (!peer)
		return;
	twr_host_clean(peer->host, member->host);
	peer->traffic_class = member->traffic_class;
	peer->address = member->address;
	memcpy(peer->public_key, member->public_key, TWR_KEY_SIZE);
	memcpy(fields.public_key, member->public_key, TWR_KEY_SIZE);
	memcpy(fields.host, peer->host, sizeof(fields.host));
	if (twr_is_pinned(member->public_key))
		twr_advert_write(&peer->advert, &fields);
}

void twr_members_start(struct twr_node *node, const struct twr_identity *identity)
{
	sodium_memzero(&node->identity, sizeof(node->identity));
	sodium_memzero(node->frame_key, sizeof(node->frame_key));
	node->cluster = 0;
	node->advert = (struct twr_advert){ 0 };
	node->unsaved = false;
	if (identity)
		twr_members_assume(node, identity);
	else
		randombytes_buf(node->identity.secret, TWR_KEY_SIZE);
	crypto_scalarmult_base(node->public_key, node->identity.secret);
	if (!identity)
		node->identity.id = twr_id_of(node->public_key);
	for (unsigned int i = 0; i < node->identity.member_count; i++)
		remember(node, &node->identity.members[i]);
	node->rename = true;
}

void twr_members_draft(const struct twr_node *node, struct twr_identity *identity)
{
	*identity = node->identity;
	identity->member_count = 0;
	twr_for_each_peer(peer, node) {
		struct twr_member *member = &identity->members[identity->member_count++];

		member->id = peer->id;
		member->traffic_class = peer->traffic_class;
		member->address = peer->address;
		memcpy(member->public_key, peer->public_key, TWR_KEY_SIZE);
		memcpy(member->host, peer->host, sizeof(member->host));
	}
}

int twr_members_save(struct twr_node *node, const struct twr_identity *identity)
{
	int error = node->ops->save(node, identity);

	node->save_error = -error;
	node->unsaved |= !!error;
	return error;
}

bool twr_require_saved(struct twr_node *node, int client, const struct twr_identity *identity)
{
	int error = twr_members_save(node, identity);

	if (error)
		twr_refuse(node, client, -error,
			   "twinraild cannot save its state: %s; its log names the file",
			   strerror(-error));
	return !error;
}

bool twr_require_idle(struct twr_node *node, int client)
{
	enum twr_ask ask = node->change.ask;

	if (ask)
		twr_refuse(node, client, EBUSY, "a 'twinrail %s' is already running on %s",
			   ask == TWR_ASK_JOIN	? "join" :
			   ask == TWR_ASK_LEAVE ? "leave" :
						  "rotate",
			   node->name);
	return !ask;
}

void twr_change_begin(struct twr_node *node, enum twr_ask ask, int client, uint32_t timeout_ms)
{
	node->change =
		(struct twr_membership_change){ ask, client, .deadline = node->now + timeout_ms };
}

void twr_change_end(struct twr_node *node)
{
	sodium_memzero(&node->change, sizeof(node->change));
}

void twr_change_hangup(struct twr_node *node, int client)
{
	if (node->change.client != client)
		return;
	node->change.client = -1;
	if (!node->change.erased)
		twr_change_end(node);
}

void twr_members_turn(struct twr_node *node)
{
	struct twr_identity identity;

	if (!node->unsaved || !node->cluster || node->change.erased ||
	    !twr_due(node, node->save_at))
		return;
	twr_members_draft(node, &identity);
	node->unsaved = twr_members_save(node, &identity);
	node->save_at = node->now + (node->unsaved ? SAVE_AGAIN_MS : SAVE_MS);
}

/* Keys */

bool twr_is_pinned(const uint8_t public_key[TWR_KEY_SIZE])
{
	return !sodium_is_zero(public_key, TWR_KEY_SIZE);
}

/* The first key stands, unless the id shows a later one to be the owner's. */
void twr_members_pin(struct twr_node *node, struct twr_peer *peer,
		     const uint8_t public_key[TWR_KEY_SIZE])
{
	if (!twr_is_pinned(public_key) || !memcmp(peer->public_key, public_key, TWR_KEY_SIZE))
		return;
	if (twr_is_pinned(peer->public_key) && twr_id_of(public_key) != peer->id) {
		twr_complain(node, "refused a second public key for %s; a member may pose as it",
			     peer->host);
		return;
	}
	memcpy(peer->public_key, public_key, TWR_KEY_SIZE);
	node->unsaved = true;
}

/* Departures */

static bool is_before(const struct twr_departure *a, const struct twr_departure *b)
{
	return a->order != b->order ? a->order < b->order : a->id < b->id;
}

/* Keeps the latest, in a way that does not depend on the order of the calls. */
static bool note(struct twr_identity *identity, struct twr_departure departure)
{
	struct twr_departure *slot = identity->departures;
	struct twr_departure *end = slot + identity->departure_count;

	for (struct twr_departure *other = slot; other < end; other++) {
		if (other->id == departure.id) {
			other->order =
				is_before(other, &departure) ? departure.order : other->order;
			return false;
		}
		slot = is_before(other, slot) ? other : slot;
	}
	if (identity->departure_count < TWR_DEPARTURES)
		slot = &identity->departures[identity->departure_count++];
	else if (is_before(&departure, slot))
		return false;
	*slot = departure;
	return true;
}

static void spread(struct twr_node *node, const struct twr_peer *from)
{
	twr_route_flood(node, from, TWR_FRAME_DEPARTURES,
			TWR_BODY(twr_departures_format, &node->identity));
	twr_for_each_peer(peer, node) {
		if (twr_has_departed(node, peer->id)) {
			twr_log(node, "%s has left the cluster", peer->name);
			twr_peer_forget(node, peer, true);
		}
	}
	twr_node_remap(node);
	node->unsaved = true;
}

void twr_members_depart(struct twr_node *node, uint64_t id)
{
	struct twr_departure departure = { .id = id };

	for (unsigned int i = 0; i < node->identity.departure_count; i++) {
		if (node->identity.departures[i].order >= departure.order)
			departure.order = node->identity.departures[i].order + 1;
	}
	if (note(&node->identity, departure))
		spread(node, NULL);
}

void twr_departures_tell(struct twr_node *node, const struct twr_peer *peer)
{
	if (node->identity.departure_count)
		twr_peer_send(node, peer, TWR_FRAME_DEPARTURES,
			      TWR_BODY(twr_departures_format, &node->identity));
}

void twr_departures_receive(struct twr_node *node, struct twr_peer *peer,
			    struct twr_message *message)
{
	struct twr_identity theirs;
	bool news = false;

	if (!twr_unpack_fields(&message->body, twr_departures_format, &theirs))
		return;
	for (unsigned int i = 0; i < theirs.departure_count; i++)
		news |= note(&node->identity, theirs.departures[i]);
	if (news)
		spread(node, peer);
}
