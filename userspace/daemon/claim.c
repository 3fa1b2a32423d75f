// SPDX-License-Identifier: MIT
#include "claim.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "accord.h"
#include "lib/rendezvous.h"

#define NO_CLIENT (-1)
#define LINGER_MS 10000 /* an ended claim still answers those who missed its last word */
#define MAX_LINGERING 1024
#define STRAY_MS 3000 /* for discovery to find a node that a peer has spoken of */
#define NO_RAIL_MS 30000
#define TIE_MS 1000

enum state {
	WAITING = 1,
	GRANTED = 2,
	BROKEN = 3, /* the job cannot form, so its other ranks fail too */
	GONE = 4,
};

/* What is said of a claim. */
struct notice {
	uint8_t job[TWR_NONCE_SIZE]; /* a keyed hash: the name is a capability */
	uint8_t nonce[TWR_NONCE_SIZE];
	uint8_t digest[TWR_NONCE_SIZE]; /* zeros until it knows every rank and has rails to them */
	uint8_t asker[TWR_NONCE_SIZE]; /* the claim that this answers; zeros if it is unprompted */
	enum state state;
	unsigned int rank, ranks;
	uint64_t age;
	int error; /* when broken */
	char why[TWR_ERROR_SIZE];
};

struct sighting {
	uint64_t node; /* zero if there is none */
	uint8_t nonce[TWR_NONCE_SIZE];
	uint8_t digest[TWR_NONCE_SIZE];
	uint64_t fresh_until;
};

struct twr_claim {
	struct twr_claim *next;
	int client; /* NO_CLIENT once it has ended */
	struct notice notice;
	struct sighting
		ranks[TWR_MAX_RANKS]; /* its own too; they stay as they are once it is granted */
	uint8_t rival[TWR_NONCE_SIZE]; /* the claim that broke it */
	uint64_t made_at, deadline, announce_at, ended_at;
	uint64_t no_rail_at; /* nonzero while only rails are missing */
	struct {
		uint64_t node, proven_at;
		unsigned int rank;
		char name[TWR_NAME_SIZE];
	} stray;
};

static bool same(const uint8_t a[TWR_NONCE_SIZE], const uint8_t b[TWR_NONCE_SIZE])
{
	return !sodium_memcmp(a, b, TWR_NONCE_SIZE);
}

static bool is_set(const uint8_t nonce[TWR_NONCE_SIZE])
{
	return !sodium_is_zero(nonce, TWR_NONCE_SIZE);
}

/* A node holds at most one live claim in a job. */
static struct twr_claim *find_live(const struct twr_node *node, const uint8_t job[TWR_NONCE_SIZE])
{
	struct twr_claim *claim = node->claims;

	while (claim && (claim->client == NO_CLIENT || !same(claim->notice.job, job)))
		claim = claim->next;
	return claim;
}

static void tell(struct twr_node *node, const struct twr_peer *peer, const struct twr_claim *claim,
		 const uint8_t asker[TWR_NONCE_SIZE])
{
	const struct notice *notice = &claim->notice;
	struct twr_packer out = TWR_PACKER(TWR_BODY_MAX);

	twr_pack_bytes(&out, notice->job, TWR_NONCE_SIZE);
	twr_pack_bytes(&out, notice->nonce, TWR_NONCE_SIZE);
	twr_pack_bytes(&out, notice->digest, TWR_NONCE_SIZE);
	twr_pack_bytes(&out, asker, TWR_NONCE_SIZE);
	twr_pack(&out, notice->state, 1);
	twr_pack(&out, notice->rank, 2);
	twr_pack(&out, notice->ranks, 2);
	twr_pack(&out, node->now - claim->made_at, 8);
	twr_pack(&out, notice->error, 2);
	twr_pack_text(&out, notice->why);
	twr_peer_send(node, peer, TWR_FRAME_CLAIM, &out);
}

static bool unpack_notice(struct twr_unpacker *in, struct notice *notice)
{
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
	return !in->bad && notice->rank < notice->ranks && notice->state >= WAITING &&
	       notice->state <= GONE && (notice->state != BROKEN || notice->error);
}

static void announce(struct twr_node *node, const struct twr_claim *claim)
{
	twr_for_each_peer(peer, node)
		tell(node, peer, claim, claim->notice.asker);
}

static void end(struct twr_node *node, struct twr_claim *claim, enum state state)
{
	claim->notice.state = state;
	claim->client = NO_CLIENT;
	claim->ended_at = node->now;
	if (state == GONE)
		announce(node, claim);
}

/* The caller has written why. */
static void fail(struct twr_node *node, struct twr_claim *claim, enum state state, int error)
{
	claim->notice.error = error;
	twr_refuse(node, claim->client, error, "%s", claim->notice.why);
	end(node, claim, state);
}

/* Clients */

static void refuse_neighbour(struct twr_node *node, int client, const struct twr_claim *holder,
			     unsigned int rank)
{
	if (holder->notice.rank == rank)
		twr_refuse(node, client, EADDRINUSE,
			   "rank %u is already claimed, by another process on %s", rank,
			   node->name);
	else
		twr_refuse(
			node, client, EEXIST,
			"ranks %u and %u are both on %s; use TWINRAIL_BACKEND=local for ranks of one machine",
			holder->notice.rank, rank, node->name);
}

void twr_claim_request(struct twr_node *node, int client, struct twr_unpacker *request)
{
	struct twr_unpacker name = twr_unpack_record(request);
	struct notice notice = { .state = WAITING };
	struct twr_claim *claim;
	uint64_t timeout_ms;

	notice.rank = twr_unpack(request, 2);
	notice.ranks = twr_unpack(request, 2);
	timeout_ms = twr_unpack(request, 4);
	request->bad |= notice.rank >= notice.ranks || notice.ranks > TWR_MAX_RANKS;
	if (!twr_require_whole(node, client, request) || !twr_require_module(node, client) ||
	    (notice.ranks > 1 && !twr_require_cluster(node, client)))
		return;
	twr_derive(notice.job, TWR_NONCE_SIZE, node->identity.key, "job", name.data, name.left);
	claim = find_live(node, notice.job);
	if (claim) {
		refuse_neighbour(node, client, claim, notice.rank);
		return;
	}
	claim = twr_require_memory(node, client, sizeof(*claim));
	if (!claim)
		return;
	randombytes_buf(notice.nonce, TWR_NONCE_SIZE);
	claim->client = client;
	claim->notice = notice;
	claim->made_at = node->now;
	claim->deadline = timeout_ms == TWR_FOREVER_MS ? UINT64_MAX : node->now + timeout_ms;
	claim->ranks[notice.rank].node = node->identity.id;
	claim->ranks[notice.rank].fresh_until = UINT64_MAX;
	memcpy(claim->ranks[notice.rank].nonce, notice.nonce, TWR_NONCE_SIZE);
	claim->next = node->claims;
	node->claims = claim;
}

void twr_claims_hangup(struct twr_node *node, int client)
{
	for (struct twr_claim *claim = node->claims; claim; claim = claim->next) {
		if (claim->client == client)
			end(node, claim, claim->notice.state == GRANTED ? GRANTED : GONE);
	}
}

static void grant(struct twr_node *node, struct twr_claim *claim)
{
	struct twr_packer reply = TWR_PACKER(TWR_REPLY_MAX);
	unsigned int own = claim->notice.rank;

	twr_reply_begin(&reply);
	for (unsigned int rank = 0; rank < claim->notice.ranks; rank++) {
		struct twr_packer pair = TWR_PACKER(TWR_NONCE_SIZE + 2);
		size_t begin = twr_pack_begin(&reply);
		uint8_t secret[TWR_SECRET_SIZE];

		twr_pack_bytes(&pair, claim->notice.digest, TWR_NONCE_SIZE);
		twr_pack(&pair, rank < own ? rank : own, 1);
		twr_pack(&pair, rank < own ? own : rank, 1);
		twr_derive(secret, sizeof(secret), node->identity.key, "pair", pair.data,
			   pair.length);
		twr_pack_text(&reply, twr_peer_name(node, claim->ranks[rank].node));
		twr_pack_bytes(&reply, secret, sizeof(secret));
		twr_pack_end(&reply, begin);
	}
	claim->notice.state = GRANTED;
	twr_reply(node, claim->client, &reply);
}

/* Peers */

static bool knows(const struct twr_claim *claim, const struct notice *theirs)
{
	return theirs->rank < claim->notice.ranks &&
	       same(claim->ranks[theirs->rank].nonce, theirs->nonce);
}

/* Whether a claim that waits no longer has something to say to one that does. */
static bool concerns(const struct twr_node *node, const struct twr_claim *claim,
		     const struct notice *theirs)
{
	if (claim->notice.state == GRANTED && claim->client != NO_CLIENT)
		return knows(claim, theirs) || claim->notice.rank == theirs->rank;
	if (claim->notice.state == GRANTED)
		return knows(claim, theirs) && !find_live(node, theirs->job);
	/* A claim that was made after the job broke belongs to its next run. */
	return claim->notice.state == BROKEN &&
	       (knows(claim, theirs) || same(claim->rival, theirs->nonce) ||
		theirs->age > node->now - claim->ended_at);
}

/* An age is short by its time on the wire, so each of two near-equal claims thinks it is first. */
static bool is_second(const struct twr_node *node, const struct twr_claim *claim,
		      const struct twr_peer *peer, const struct notice *theirs)
{
	uint64_t age = node->now - claim->made_at;

	if (theirs->state == GRANTED || theirs->age > age)
		return true;
	return theirs->age > TWR_SILENT_MS / 2 && age - theirs->age < TIE_MS &&
	       peer->id < node->identity.id;
}

static void sight(struct twr_node *node, struct twr_claim *claim, const struct twr_peer *peer,
		  const struct notice *theirs)
{
	struct sighting *sighting = &claim->ranks[theirs->rank];

	for (unsigned int rank = 0; rank < claim->notice.ranks; rank++) {
		if (claim->ranks[rank].node == peer->id && rank != theirs->rank)
			claim->ranks[rank] = (struct sighting){ 0 };
	}
	/* Two nodes that claim one rank settle that between themselves. */
	if (sighting->node && sighting->node != peer->id)
		return;
	if (!same(sighting->nonce, theirs->nonce))
		claim->announce_at = 0;
	sighting->node = peer->id;
	sighting->fresh_until = node->now + TWR_SILENT_MS;
	memcpy(sighting->nonce, theirs->nonce, TWR_NONCE_SIZE);
	memcpy(sighting->digest, theirs->digest, TWR_NONCE_SIZE);
}

static void weigh(struct twr_node *node, struct twr_claim *claim, const struct twr_peer *peer,
		  const struct notice *theirs)
{
	struct notice *mine = &claim->notice;

	if (theirs->state == GONE) {
		if (knows(claim, theirs) && theirs->rank != mine->rank)
			claim->ranks[theirs->rank] = (struct sighting){ 0 };
	} else if (theirs->state == BROKEN) {
		twr_print(mine->why, "%s", theirs->why);
		fail(node, claim, GONE, theirs->error);
	} else if (theirs->rank == mine->rank) {
		if (is_second(node, claim, peer, theirs)) {
			twr_print(mine->why, "rank %u is already claimed, by a process on %s",
				  mine->rank, peer->name);
			fail(node, claim, GONE, EADDRINUSE);
		}
	} else if (theirs->ranks != mine->ranks) {
		twr_print(
			mine->why,
			"the ranks disagree on the number of ranks: rank %u on %s says %u, and rank %u on %s says %u",
			mine->rank, node->name, mine->ranks, theirs->rank, peer->name,
			theirs->ranks);
		memcpy(claim->rival, theirs->nonce, TWR_NONCE_SIZE);
		fail(node, claim, BROKEN, EINVAL);
	} else {
		sight(node, claim, peer, theirs);
	}
}

/* Peers on our other ports may not hear this one, and would wait for its rank in vain. */
static void pass_on(struct twr_node *node, const struct twr_peer *from, const struct notice *theirs)
{
	struct twr_packer out = TWR_PACKER(128);

	twr_pack_bytes(&out, theirs->job, TWR_NONCE_SIZE);
	twr_pack(&out, theirs->rank, 2);
	twr_pack(&out, from->id, 8);
	twr_pack_text(&out, from->name);
	twr_for_each_peer(peer, node) {
		if (peer != from && !(twr_peer_ports(peer) & twr_peer_ports(from)))
			twr_peer_send(node, peer, TWR_FRAME_STRAY, &out);
	}
}

void twr_claims_receive(struct twr_node *node, struct twr_peer *peer, struct twr_message *message)
{
	struct twr_claim *claim;
	struct notice theirs;

	if (!unpack_notice(&message->body, &theirs))
		return;
	claim = find_live(node, theirs.job);
	if (claim && claim->notice.state == WAITING &&
	    (!is_set(theirs.asker) || same(theirs.asker, claim->notice.nonce)))
		weigh(node, claim, peer, &theirs);
	if (theirs.state != WAITING)
		return;
	for (claim = node->claims; claim; claim = claim->next) {
		if (same(claim->notice.job, theirs.job) && concerns(node, claim, &theirs))
			tell(node, peer, claim, theirs.nonce);
	}
	pass_on(node, peer, &theirs);
}

static bool is_neighbour(const struct twr_node *node, uint64_t id)
{
	const struct twr_peer *peer = twr_peer_find(node, id);

	return id == node->identity.id || (peer && *peer->host);
}

void twr_claims_receive_stray(struct twr_node *node, struct twr_peer *peer,
			      struct twr_message *message)
{
	uint8_t job[TWR_NONCE_SIZE];
	struct twr_claim *claim;
	unsigned int rank;
	uint64_t id;

	(void)peer;
	twr_unpack_bytes(&message->body, job, sizeof(job));
	rank = twr_unpack(&message->body, 2);
	id = twr_unpack(&message->body, 8);
	claim = find_live(node, job);
	if (message->body.bad || !claim || claim->stray.node || is_neighbour(node, id))
		return;
	claim->stray.node = id;
	claim->stray.rank = rank;
	claim->stray.proven_at = node->now + STRAY_MS;
	twr_unpack_text(&message->body, claim->stray.name, sizeof(claim->stray.name));
}

/* Time */

struct survey {
	unsigned int missing; /* a mask of ranks */
	unsigned int unreachable; /* likewise: there, but with no rails yet */
};

static struct survey survey(const struct twr_node *node, struct twr_claim *claim)
{
	struct survey found = { 0 };

	for (unsigned int rank = 0; rank < claim->notice.ranks; rank++) {
		struct sighting *sighting = &claim->ranks[rank];
		const struct twr_peer *peer = twr_peer_find(node, sighting->node);

		if (rank == claim->notice.rank)
			continue;
		if (!peer || sighting->fresh_until <= node->now) {
			*sighting = (struct sighting){ 0 };
			found.missing |= 1U << rank;
		} else if (!twr_accord_ready(peer)) {
			found.unreachable |= 1U << rank;
		}
	}
	return found;
}

static void update_digest(const struct twr_node *node, struct twr_claim *claim, bool complete)
{
	struct twr_packer all = TWR_PACKER(TWR_MAX_RANKS * TWR_NONCE_SIZE);
	uint8_t digest[TWR_NONCE_SIZE] = { 0 };

	for (unsigned int rank = 0; rank < claim->notice.ranks; rank++)
		twr_pack_bytes(&all, claim->ranks[rank].nonce, TWR_NONCE_SIZE);
	if (complete)
		twr_derive(digest, sizeof(digest), node->identity.key, "roster", all.data,
			   all.length);
	if (!same(digest, claim->notice.digest))
		claim->announce_at = 0;
	memcpy(claim->notice.digest, digest, sizeof(digest));
	memcpy(claim->ranks[claim->notice.rank].digest, digest, sizeof(digest));
}

/* A mask of the ranks that have not announced our digest. */
static unsigned int dissenters(const struct twr_claim *claim)
{
	unsigned int mask = 0;

	for (unsigned int rank = 0; rank < claim->notice.ranks; rank++) {
		if (!is_set(claim->notice.digest) ||
		    !same(claim->ranks[rank].digest, claim->notice.digest))
			mask |= 1U << rank;
	}
	return mask;
}

static void list_ranks(struct notice *notice, unsigned int mask)
{
	const char *lead = mask & (mask - 1) ? "ranks " : "rank ";

	for (unsigned int rank = 0; rank < notice->ranks; rank++) {
		if (mask & 1U << rank) {
			twr_append(notice->why, sizeof(notice->why), "%s%u", lead, rank);
			lead = ", ";
		}
	}
}

static void time_out(struct twr_node *node, struct twr_claim *claim, unsigned int missing)
{
	struct notice *notice = &claim->notice;

	twr_print(notice->why, "rank %u timed out after %.1f s waiting for ", notice->rank,
		  (double)(node->now - claim->made_at) / 1000);
	list_ranks(notice, missing ? missing : dissenters(claim));
	twr_append(
		notice->why, sizeof(notice->why), "%s",
		missing ?
			"; start every rank with the same job name, each on a joined neighbour ('twinrail status' lists them)" :
			" to reach all the others; see 'twinrail status' there");
	fail(node, claim, GONE, ETIMEDOUT);
}

static void wait_for_ranks(struct twr_node *node, struct twr_claim *claim)
{
	struct survey found = survey(node, claim);
	struct notice *notice = &claim->notice;
	bool late = twr_due(node, claim->deadline);

	update_digest(node, claim, !found.missing && !found.unreachable);
	if (twr_every(node, &claim->announce_at, TWR_RESEND_MS))
		announce(node, claim);
	if (found.missing || !found.unreachable)
		claim->no_rail_at = 0;
	else if (!claim->no_rail_at)
		claim->no_rail_at = node->now + NO_RAIL_MS;
	if (claim->stray.node && is_neighbour(node, claim->stray.node))
		claim->stray.node = 0;

	if (!dissenters(claim)) {
		grant(node, claim);
	} else if (claim->stray.node && (late || twr_due(node, claim->stray.proven_at))) {
		twr_print(
			notice->why,
			"rank %u is on %s, which is not a neighbour of %s, where rank %u is; every two ranks must share a cable or a switch",
			claim->stray.rank, claim->stray.name, node->name, notice->rank);
		fail(node, claim, BROKEN, EHOSTUNREACH);
	} else if (claim->no_rail_at && (late || twr_due(node, claim->no_rail_at))) {
		unsigned int rank = __builtin_ctz(found.unreachable);

		twr_print(
			notice->why,
			"no rail is up between rank %u on %s and rank %u on %s; 'twinrail status' says why",
			notice->rank, node->name, rank,
			twr_peer_name(node, claim->ranks[rank].node));
		fail(node, claim, BROKEN, ENETDOWN);
	} else if (late) {
		time_out(node, claim, found.missing);
	}
}

void twr_claims_turn(struct twr_node *node)
{
	unsigned int lingering = 0;

	for (struct twr_claim **link = &node->claims, *claim; (claim = *link);) {
		if (claim->notice.state == WAITING)
			wait_for_ranks(node, claim);
		if (claim->client == NO_CLIENT &&
		    (claim->notice.state == GONE || node->now >= claim->ended_at + LINGER_MS ||
		     ++lingering > MAX_LINGERING)) {
			*link = claim->next;
			free(claim);
		} else {
			link = &claim->next;
		}
	}
}

void twr_claims_stop(struct twr_node *node)
{
	while (node->claims) {
		struct twr_claim *claim = node->claims;

		node->claims = claim->next;
		free(claim);
	}
}
