// SPDX-License-Identifier: MIT
#include "team.h"

#include <sodium.h>
#include <string.h>

#include "daemon/rails/negotiation.h"

/* Ranks that seem far apart may be neighbours whose cable the map does not have yet. */
#define STEADY_MS 1000
#define LONGEST_UNSTEADY_MS 5000

static void pack_row(struct twr_packer *out, const struct twr_notice *notice, unsigned int from)
{
	for (unsigned int to = 0; to < notice->ranks; to++) {
		twr_pack(out, notice->links.of[from][to].between, 1);
		twr_pack(out, notice->links.of[from][to].ports, 1);
	}
}

void twr_notice_pack(struct twr_packer *out, const struct twr_notice *notice)
{
	twr_pack_bytes(out, notice->job, TWR_NONCE_SIZE);
	twr_pack_bytes(out, notice->nonce, TWR_NONCE_SIZE);
	twr_pack_bytes(out, notice->digest, TWR_NONCE_SIZE);
	twr_pack_bytes(out, notice->asker, TWR_NONCE_SIZE);
	twr_pack(out, notice->state, 1);
	twr_pack(out, notice->rank, 2);
	twr_pack(out, notice->ranks, 2);
	twr_pack(out, notice->age, 8);
	twr_pack(out, notice->error, 2);
	twr_pack_text(out, notice->why);
	for (unsigned int from = 0; notice->state == TWR_CLAIM_GRANTED && from < notice->ranks;
	     from++)
		pack_row(out, notice, from);
	twr_pack_bytes(out, notice->name, TWR_NONCE_SIZE);
	twr_pack_text(out, notice->user);
}

bool twr_notice_unpack(struct twr_unpacker *in, struct twr_notice *notice)
{
	memset(notice, 0, sizeof(*notice));
	twr_unpack_bytes(in, notice->job, TWR_NONCE_SIZE);
	twr_unpack_bytes(in, notice->nonce, TWR_NONCE_SIZE);
	twr_unpack_bytes(in, notice->digest, TWR_NONCE_SIZE);
	twr_unpack_bytes(in, notice->asker, TWR_NONCE_SIZE);
	notice->state = twr_unpack(in, 1);
	notice->rank = twr_unpack(in, 2);
	notice->ranks = twr_unpack(in, 2);
	notice->age = twr_unpack(in, 8);
	notice->error = (int)twr_unpack(in, 2);
	twr_unpack_text(in, notice->why, sizeof(notice->why));
	if (notice->rank >= notice->ranks || notice->ranks > TWR_MAX_RANKS)
		return false;
	for (unsigned int from = 0; notice->state == TWR_CLAIM_GRANTED && from < notice->ranks;
	     from++) {
		for (unsigned int to = 0; to < notice->ranks; to++) {
			notice->links.of[from][to].between = twr_unpack(in, 1);
			notice->links.of[from][to].ports = twr_unpack(in, 1);
		}
	}
	if (in->left) {
		twr_unpack_bytes(in, notice->name, TWR_NONCE_SIZE);
		twr_unpack_text(in, notice->user, sizeof(notice->user));
	}
	return !in->bad && notice->state >= TWR_CLAIM_WAITING && notice->state <= TWR_CLAIM_GONE &&
	       (notice->state != TWR_CLAIM_BROKEN || notice->error);
}

/* Fills in the links from this node's map. Returns whether it has them all, and is believed. */
static bool measure(struct twr_node *node, struct twr_claim *claim)
{
	const struct twr_map *map = &node->map;
	unsigned int ranks = claim->notice.ranks;
	int at[TWR_MAX_RANKS];
	bool far = false;

	for (unsigned int rank = 0; rank < ranks; rank++) {
		at[rank] = twr_map_find_id(map, claim->ranks[rank].node);
		if (at[rank] < 0)
			return false;
	}
	for (unsigned int from = 0; from < ranks; from++) {
		uint8_t hops[TWR_MAX_NODES];

		twr_map_hops(map, at[from], TWR_OVER_CABLES, hops);
		for (unsigned int to = 0; to < ranks; to++) {
			if (hops[at[to]] == TWR_NO_ROUTE)
				return false;
			claim->notice.links.of[from][to] = (struct twr_team_link){
				.between = from == to ? 0 : hops[at[to]] - 1,
				.ports = map->links[at[from]][at[to]].ports,
			};
			far |= hops[at[to]] > 1;
		}
	}
	return !far || twr_due(node, node->recabled_at + STEADY_MS) ||
	       twr_due(node, claim->made_at + LONGEST_UNSTEADY_MS);
}

static void update_digest(struct twr_claim *claim, bool complete)
{
	struct twr_packer all = TWR_PACKER(TWR_BODY_MAX);
	uint8_t digest[TWR_NONCE_SIZE] = { 0 };

	for (unsigned int rank = 0; complete && rank < claim->notice.ranks; rank++) {
		twr_pack_bytes(&all, claim->ranks[rank].nonce, TWR_NONCE_SIZE);
		pack_row(&all, &claim->notice, rank);
	}
	if (complete)
		twr_derive(digest, sizeof(digest), claim->key, "roster", all.data, all.length);
	if (memcmp(digest, claim->notice.digest, sizeof(digest)) != 0)
		claim->announce_at = 0;
	memcpy(claim->notice.digest, digest, sizeof(digest));
	memcpy(claim->ranks[claim->notice.rank].digest, digest, sizeof(digest));
}

struct twr_team_progress twr_team_progress(struct twr_node *node, struct twr_claim *claim)
{
	const struct twr_notice *notice = &claim->notice;
	struct twr_team_progress found = { 0 };
	bool settled = false, complete;

	for (unsigned int rank = 0; rank < notice->ranks; rank++) {
		struct twr_sighting *sighting = &claim->ranks[rank];

		if (rank != notice->rank &&
		    (!twr_peer_find(node, sighting->node) || sighting->fresh_until <= node->now)) {
			*sighting = (struct twr_sighting){ 0 };
			found.missing |= 1U << rank;
		}
		settled |= sighting->granted;
	}
	/* Once one rank has its team, that is everyone's, whatever the cables have done since. */
	complete = !found.missing && (settled || measure(node, claim));
	for (unsigned int rank = 0; complete && !settled && rank < notice->ranks; rank++) {
		if (rank != notice->rank && !notice->links.of[notice->rank][rank].between &&
		    !twr_negotiation_ready(twr_peer_find(node, claim->ranks[rank].node)))
			found.no_rail |= 1U << rank;
	}
	complete &= !found.no_rail;
	update_digest(claim, complete);
	for (unsigned int rank = 0; rank < notice->ranks; rank++) {
		if (!complete ||
		    sodium_memcmp(claim->ranks[rank].digest, notice->digest, TWR_NONCE_SIZE))
			found.dissenting |= 1U << rank;
	}
	return found;
}

void twr_team_pack(const struct twr_node *node, const struct twr_claim *claim,
		   struct twr_packer *reply)
{
	unsigned int own = claim->notice.rank;

	for (unsigned int rank = 0; rank < claim->notice.ranks; rank++) {
		struct twr_packer pair = TWR_PACKER(TWR_NONCE_SIZE + 2);
		size_t begin = twr_pack_begin(reply);
		uint8_t secret[TWR_SECRET_SIZE];

		twr_pack_bytes(&pair, claim->notice.digest, TWR_NONCE_SIZE);
		twr_pack(&pair, rank < own ? rank : own, 1);
		twr_pack(&pair, rank < own ? own : rank, 1);
		twr_derive(secret, sizeof(secret), claim->key, "pair", pair.data, pair.length);
		twr_pack_text(reply, twr_peer_name(node, claim->ranks[rank].node));
		twr_pack_bytes(reply, secret, sizeof(secret));
		pack_row(reply, &claim->notice, rank);
		twr_pack(reply, claim->ranks[rank].node, 8);
		twr_pack_end(reply, begin);
	}
}
