// SPDX-License-Identifier: MIT
#include "gossip.h"

#include <string.h>

#include "absence.h"
#include "daemon/core/member_routes.h"
#include "daemon/core/route.h"
#include "members.h"

/* Changes are gathered for a while, and for longer where many nodes change at once. */
#define GATHER_MS 20
#define GATHER_MS_A_NEIGHBOUR 8
#define COMPARE_MS 100

static uint64_t digest_of(const struct twr_advert *advert)
{
	return advert->stamp * 0x9e3779b97f4a7c15ULL;
}

uint64_t twr_gossip_digest(struct twr_node *node)
{
	if (node->digest)
		return node->digest;
	node->digest = digest_of(&node->advert);
	twr_for_each_peer(peer, node)
		node->digest += digest_of(&peer->advert);
	for (unsigned int i = 0; i < node->identity.departure_count; i++)
		node->digest += node->identity.departures[i].id;
	return node->digest;
}

void twr_gossip_compare(struct twr_node *node, struct twr_peer *peer, uint64_t digest)
{
	peer->digest = digest == twr_gossip_digest(node) ? 0 : digest;
}

/* Flooding */

static void flood(struct twr_node *node, const struct twr_peer *from, struct twr_advert *advert)
{
	twr_node_remap(node);
	twr_route_flood(node, from, TWR_FRAME_ADVERT, TWR_BYTES(advert->bytes, advert->size));
}

/* This node's advert */

static void describe(const struct twr_node *node, struct twr_advert_fields *own)
{
	*own = (struct twr_advert_fields){ .id = node->identity.id,
					   .serial = node->advert.stamp >> 32 };
	memcpy(own->public_key, node->public_key, sizeof(own->public_key));
	memcpy(own->run, node->run, sizeof(own->run));
	memcpy(own->host, node->host, sizeof(own->host));
	own->traffic_class = node->traffic_class;
	own->address = node->address;
	for (unsigned int half = 0; half < TWR_HALVES; half++) {
		own->ports |= node->ports.halves[half].present << half / 2;
		own->live_ports |= node->ports.halves[half].active << half / 2;
	}
	twr_for_each_peer(peer, node) {
		struct twr_advert_link link = { .id = peer->id, .ways = peer->ways };

		if (!link.ways)
			continue;
		for (unsigned int id = 0; id < TWR_PEER_RAILS; id++)
			link.rails |= peer->rails.of[id].was_up << id;
		if (link.rails && node->address && !twr_member_routes_can_use(node, peer))
			own->without_ipv4 |= 1ULL << own->count;
		own->links[own->count++] = link;
	}
}

static void advertise(struct twr_node *node)
{
	struct twr_advert_fields own;
	struct twr_advert advert;

	if (!twr_due(node, node->advertise_at))
		return;
	describe(node, &own);
	twr_advert_write(&advert, &own);
	if (advert.stamp == node->advert.stamp && own.serial)
		return;
	own.serial++;
	twr_advert_write(&node->advert, &own);
	node->advertise_at = node->now + GATHER_MS + (uint64_t)GATHER_MS_A_NEIGHBOUR * own.count;
	flood(node, NULL, &node->advert);
}

static void set_serial(struct twr_advert *advert, uint32_t serial)
{
	struct twr_advert_fields fields;

	if (!twr_advert_read(advert, &fields))
		return;
	fields.serial = serial;
	twr_advert_write(advert, &fields);
}

void twr_gossip_start_over(struct twr_node *node)
{
	set_serial(&node->advert, 0);
	twr_for_each_peer(peer, node)
		set_serial(&peer->advert, 0);
	twr_node_remap(node);
}

void twr_gossip_receive_advert(struct twr_node *node, struct twr_peer *peer,
			       struct twr_message *message)
{
	struct twr_advert_fields fields;
	struct twr_advert advert;
	struct twr_peer *owner;

	twr_advert_copy(&advert, message->body.data, message->body.left);
	if (!twr_advert_read(&advert, &fields))
		return;
	/* One that an earlier run wrote: no serial is saved, so this run goes on from there. */
	if (fields.id == node->identity.id) {
		if (advert.stamp > node->advert.stamp) {
			twr_rivalry_note(node, &node->rivalry, fields.run, fields.run);
			set_serial(&node->advert, fields.serial + 1);
			flood(node, NULL, &node->advert);
		}
		return;
	}
	owner = twr_peer_get(node, fields.id);
	if (!owner || advert.stamp <= owner->advert.stamp)
		return;
	owner->advert = advert;
	if (memcmp(owner->advertised_run, fields.run, sizeof(fields.run)) != 0)
		twr_rivalry_note(node, &owner->rivalry, fields.run, owner->advertised_run);
	memcpy(owner->advertised_run, fields.run, sizeof(fields.run));
	if (!owner->ways)
		twr_peer_set_host(node, owner, fields.host);
	node->unsaved |=
		owner->traffic_class != fields.traffic_class || owner->address != fields.address;
	owner->traffic_class = fields.traffic_class;
	owner->address = fields.address;
	twr_members_pin(node, owner, fields.public_key);
	flood(node, peer, &owner->advert);
}

/* Comparing notes */

struct summary {
	bool asks; /* for one in return */
	uint64_t digest;
	struct twr_unpacker stamps; /* an id and a stamp for each advert */
};

static const struct twr_pack_field summary_format[] = {
	TWR_FIELD(summary, asks, TWR_AS_U8),
	TWR_FIELD(summary, digest, TWR_AS_U64),
	TWR_FIELD(summary, stamps, TWR_AS_VIEW),
	{ 0 },
};

static void send_summary(struct twr_node *node, const struct twr_peer *to, bool asks)
{
	struct summary summary = { .asks = asks, .digest = twr_gossip_digest(node) };
	struct twr_packer stamps = TWR_PACKER(TWR_BODY_MAX);

	twr_pack(&stamps, node->identity.id, 8);
	twr_pack(&stamps, node->advert.stamp, 8);
	twr_for_each_peer(peer, node) {
		twr_pack(&stamps, peer->id, 8);
		twr_pack(&stamps, peer->advert.stamp, 8);
	}
	summary.stamps = twr_view(stamps.data, stamps.length);
	twr_peer_send(node, to, TWR_FRAME_SUMMARY, TWR_BODY(summary_format, &summary));
}

static void send_if_newer(struct twr_node *node, const struct twr_peer *to,
			  struct twr_unpacker summary, uint64_t id, struct twr_advert *advert)
{
	uint64_t theirs = 0;

	while (summary.left >= 2 * sizeof(uint64_t) && !theirs) {
		bool found = twr_unpack(&summary, 8) == id;
		uint64_t stamp = twr_unpack(&summary, 8);

		theirs = found ? stamp : 0;
	}
	if (advert->stamp > theirs)
		twr_peer_send(node, to, TWR_FRAME_ADVERT, TWR_BYTES(advert->bytes, advert->size));
}

void twr_gossip_receive_summary(struct twr_node *node, struct twr_peer *peer,
				struct twr_message *message)
{
	struct summary summary;

	if (!twr_unpack_fields(&message->body, summary_format, &summary))
		return;
	twr_gossip_compare(node, peer, summary.digest);
	if (peer->digest) {
		twr_departures_tell(node, peer);
		send_if_newer(node, peer, summary.stamps, node->identity.id, &node->advert);
		twr_for_each_peer(owner, node)
			send_if_newer(node, peer, summary.stamps, owner->id, &owner->advert);
	}
	if (summary.asks)
		send_summary(node, peer, false);
	/* One on a switch will do: any that is still behind finds that out from the next hello. */
	twr_for_each_peer(other, node) {
		if (!peer->digest && twr_ways_ports(other->ways) & twr_ways_ports(peer->ways))
			other->digest = 0;
	}
}

/* The neighbours that differ take turns, so that one that does not answer holds nothing up. */
static void compare_notes(struct twr_node *node)
{
	struct twr_peer *next = NULL;

	twr_for_each_peer(peer, node) {
		if (peer->digest == twr_gossip_digest(node))
			peer->digest = 0;
		if (peer->digest && peer->ways && (!next || peer->compared_at < next->compared_at))
			next = peer;
	}
	if (next && twr_every(node, &node->compare_at, COMPARE_MS)) {
		next->compared_at = node->now;
		send_summary(node, next, true);
	}
}

void twr_gossip_turn(struct twr_node *node)
{
	advertise(node);
	compare_notes(node);
}
