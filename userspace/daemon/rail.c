// SPDX-License-Identifier: MIT
#include "rail.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "peer.h"

#define LONGEST_BACKOFF 5 /* doublings of TWR_RESEND_MS */
#define LOGGED_FAILURES 4
#define REASON_BUDGET 800 /* for all the rails of one frame */

#define VIEW_USABLE 1U
#define VIEW_DOUBTED 2U

static bool leads(const struct twr_node *node, const struct twr_peer *peer)
{
	return node->identity.id < peer->id;
}

static unsigned int id_of(const struct twr_peer *peer, const struct twr_rail *rail)
{
	return rail - peer->rails.of;
}

#define twr_for_each_peer_rail(rail, peer)                                                       \
	for (struct twr_rail *rail = (peer)->rails.of; rail < (peer)->rails.of + TWR_PEER_RAILS; \
	     rail++)

static bool same_path(const struct twr_rail *rail)
{
	struct twr_path mirror = twr_path_mirror(&rail->theirs.path);

	return twr_path_equal(&rail->mine.path, &mirror);
}

bool twr_rail_is_up(const struct twr_rail *rail)
{
	return rail->mine.usable && rail->theirs.usable && same_path(rail);
}

bool twr_rails_ready(const struct twr_peer *peer)
{
	bool any = false;

	for (unsigned int id = 0; id < TWR_PEER_RAILS; id++) {
		const struct twr_rail *rail = &peer->rails.of[id];

		if (twr_rail_is_up(rail))
			any = true;
		else if (rail->mine.phase >= TWR_PHASE_PROVING && !*rail->mine.reason)
			return false;
	}
	return any && peer->installed;
}

void twr_rails_touch(struct twr_peer *peer)
{
	peer->rails.version++;
}

static void changed(struct twr_peer *peer, struct twr_rail *rail)
{
	twr_rails_touch(peer);
	rail->changed = peer->rails.version;
}

static int install(struct twr_node *node, struct twr_peer *peer, struct twr_rail *rail, bool proved)
{
	struct twr_module_rail held = {
		.id = id_of(peer, rail),
		.proved = proved,
		.gid_index = rail->gid_index,
		.path = rail->mine.path,
	};
	int error;

	twr_print(held.device, "%s", rail->device);
	error = node->ops->rail_set(node, peer->id, &held);
	rail->mine.usable = proved && !error;
	return error;
}

static void cancel(struct twr_node *node, struct twr_rail *rail)
{
	if (rail->task)
		node->ops->cancel(node, rail->task);
	rail->task = 0;
}

/* Takes the rail out of use. The module keeps it, unproved, with its counters. */
static void settle(struct twr_node *node, struct twr_peer *peer, struct twr_rail *rail,
		   enum twr_phase phase, const char *reason)
{
	if (rail->mine.phase == phase && !strcmp(rail->mine.reason, reason))
		return;
	cancel(node, rail);
	if (rail->mine.usable)
		install(node, peer, rail, false);
	rail->blocked = false;
	rail->mine.phase = phase;
	rail->mine.doubted = false;
	twr_print(rail->mine.reason, "%s", reason);
	changed(peer, rail);
	if (rail->failures < LOGGED_FAILURES)
		twr_log(node, "rail %u to %s %s: %s", id_of(peer, rail), peer->name,
			phase == TWR_PHASE_FAILED ? "failed" : "is down", reason);
}

static void back_off(struct twr_node *node, struct twr_rail *rail)
{
	unsigned int round = rail->failures++ / TWR_GID_KINDS;

	rail->retry_at =
		node->now + (TWR_RESEND_MS << (round < LONGEST_BACKOFF ? round : LONGEST_BACKOFF));
	twr_due(node, rail->retry_at);
}

static void fail(struct twr_node *node, struct twr_peer *peer, struct twr_rail *rail,
		 const char *what, const char *why)
{
	char reason[TWR_REASON_SIZE];

	twr_print(reason, "%s: %s (%s GIDs, MTU %u): %s", node->name, what,
		  twr_path_kind_name(&rail->mine.path), rail->mine.path.mtu, why);
	settle(node, peer, rail, TWR_PHASE_FAILED, reason);
	back_off(node, rail);
}

/* The half with the path's address, or else the one that the rail was last on. */
static const struct twr_half *half_of(const struct twr_node *node, const struct twr_rail *rail,
				      const struct twr_path *path)
{
	static const struct twr_half gone;
	const struct twr_half *found = &gone;

	for (const struct twr_half *half = node->ports.halves;
	     half < node->ports.halves + TWR_HALVES; half++) {
		if (half->present && !memcmp(half->mac, path->local.mac, TWR_MAC_SIZE))
			return half;
		if (*rail->device && !strcmp(half->device, rail->device))
			found = half;
	}
	return found;
}

/* Whether this end can carry the rail's path. If not, the rail goes down. */
static bool check(struct twr_node *node, struct twr_peer *peer, struct twr_rail *rail, bool in_use)
{
	const struct twr_half *half = half_of(node, rail, &rail->mine.path);
	const char *obstacle = twr_path_obstacle(&rail->mine.path, half);
	char reason[TWR_REASON_SIZE];

	if (!obstacle && in_use &&
	    (strcmp(half->device, rail->device) != 0 ||
	     twr_path_gid_index(&rail->mine.path, half) != rail->gid_index))
		obstacle = "was renamed, or its GID has moved";
	if (*node->module_fault)
		twr_print(reason, "%s: no module", node->name);
	else if (obstacle)
		twr_print(reason, "%s: %s %s", node->name,
			  *rail->device ? rail->device : "the half", obstacle);
	else
		return true;
	settle(node, peer, rail, TWR_PHASE_DOWN, reason);
	rail->blocked = true;
	return false;
}

static bool has_link(const struct twr_node *node, const struct twr_rail *rail)
{
	return half_of(node, rail, &rail->mine.path)->active;
}

/* Follows this end's half, also while nothing is heard of the peer. */
static void watch(struct twr_node *node, struct twr_peer *peer, struct twr_rail *rail)
{
	char reason[TWR_REASON_SIZE];

	if (rail->mine.phase >= TWR_PHASE_PROVING || (rail->mine.phase && !has_link(node, rail))) {
		check(node, peer, rail, true);
	} else if (rail->blocked && !*node->module_fault) {
		twr_print(reason, "%s: %s is ready, and waits to hear %s", node->name, rail->device,
			  peer->name);
		settle(node, peer, rail, TWR_PHASE_DOWN, reason);
	}
}

static void start_proof(struct twr_node *node, struct twr_peer *peer, struct twr_rail *rail)
{
	const struct twr_half *half = half_of(node, rail, &rail->mine.path);
	const struct twr_proof proof = {
		.peer = peer->name,
		.rail = id_of(peer, rail),
		.leader = leads(node, peer),
		.secret = rail->mine.secret,
	};
	int result;

	twr_print(rail->device, "%s", half->device);
	rail->gid_index = twr_path_gid_index(&rail->mine.path, half);
	result = install(node, peer, rail, rail->mine.usable);
	if (result) {
		fail(node, peer, rail, "the module refused it", strerror(-result));
		return;
	}
	result = node->ops->prove(node, &proof);
	if (result < 0)
		fail(node, peer, rail, "cannot start the proof", strerror(-result));
	else
		rail->task = result;
}

/* The last failure stays as the reason, which also marks the attempt as a repeat. */
static void begin(struct twr_node *node, struct twr_peer *peer, struct twr_rail *rail,
		  struct twr_path path, const uint8_t secret[TWR_SECRET_SIZE])
{
	cancel(node, rail);
	if (rail->mine.usable && !twr_path_equal(&path, &rail->mine.path))
		install(node, peer, rail, false);
	if (rail->mine.phase != TWR_PHASE_FAILED)
		*rail->mine.reason = '\0';
	rail->mine.phase = TWR_PHASE_PROVING;
	rail->mine.doubted = false;
	rail->mine.path = path;
	memcpy(rail->mine.secret, secret, TWR_SECRET_SIZE);
	changed(peer, rail);
	if (check(node, peer, rail, false))
		start_proof(node, peer, rail);
}

static void attempt(struct twr_node *node, struct twr_peer *peer, struct twr_rail *rail,
		    struct twr_path path)
{
	uint8_t secret[TWR_SECRET_SIZE];

	randombytes_buf(secret, sizeof(secret));
	begin(node, peer, rail, path, secret);
}

void twr_rails_task_ended(struct twr_node *node, struct twr_peer *peer, int task,
			  const char *failure)
{
	twr_for_each_peer_rail(rail, peer) {
		int error;

		if (rail->task != task)
			continue;
		rail->task = 0;
		error = failure ? 0 : install(node, peer, rail, true);
		if (failure || error) {
			fail(node, peer, rail,
			     failure ? "the proof failed" : "the module refused it",
			     failure ? failure : strerror(-error));
			return;
		}
		rail->mine.phase = TWR_PHASE_PROVED;
		*rail->mine.reason = '\0';
		changed(peer, rail);
	}
}

/* The leader */

static bool hears(const struct twr_node *node, const struct twr_peer *peer, unsigned int half,
		  unsigned int port)
{
	return peer->hearings[half][port].fresh_until > node->now;
}

/* A rail in use holds its link, however long the peer's daemon is silent. */
static void match_links(const struct twr_node *node, const struct twr_peer *peer,
			uint8_t remote[TWR_PORTS])
{
	uint8_t ports[TWR_PORTS] = { 0 };

	for (unsigned int half = 0; half < TWR_HALVES; half++) {
		const struct twr_rail_view *view = &peer->rails.of[half].mine;

		for (unsigned int port = 0; port < TWR_PORTS; port++) {
			const uint8_t *mac = twr_peer_half(peer, half, port)->mac;

			if (hears(node, peer, half, port) ||
			    (view->usable && !memcmp(mac, view->path.remote.mac, TWR_MAC_SIZE)))
				ports[half / 2] |= 1U << port;
		}
	}
	twr_links_match(ports, remote);
}

struct offer {
	bool heard;
	unsigned int count;
	struct twr_path paths[TWR_GID_KINDS];
};

static bool is_offered(const struct offer *offer, const struct twr_path *path)
{
	for (unsigned int i = 0; i < offer->count; i++) {
		if (twr_path_equal(&offer->paths[i], path))
			return true;
	}
	return false;
}

/* Acts on what the follower made of our latest view. */
static void heed(struct twr_node *node, struct twr_peer *peer, struct twr_rail *rail)
{
	const struct twr_rail_view *theirs = &rail->theirs;

	if (theirs->phase <= TWR_PHASE_FAILED) {
		settle(node, peer, rail, theirs->phase ? theirs->phase : TWR_PHASE_DOWN,
		       *theirs->reason ? theirs->reason : "the other end has lost it");
		back_off(node, rail);
		/* What we know of that half is out of date: wait for its next hello. */
		for (unsigned int port = 0; theirs->phase != TWR_PHASE_FAILED && port < TWR_PORTS;
		     port++)
			peer->hearings[id_of(peer, rail)][port].fresh_until = 0;
	} else if (rail->mine.phase == TWR_PHASE_PROVED && theirs->phase == TWR_PHASE_PROVED) {
		if (theirs->doubted || !same_path(rail))
			attempt(node, peer, rail, rail->mine.path);
	}
}

static void lead_busy(struct twr_node *node, struct twr_peer *peer, struct twr_rail *rail,
		      const struct offer *offer)
{
	if (peer->rails.their_version && peer->rails.confirmed >= rail->changed)
		heed(node, peer, rail);
	if (rail->mine.phase != TWR_PHASE_PROVED)
		return;
	if (offer->count && !is_offered(offer, &rail->mine.path))
		attempt(node, peer, rail, offer->paths[0]);
	else if (rail->mine.doubted && peer->rails.their_version && !twr_peer_is_silent(node, peer))
		attempt(node, peer, rail, rail->mine.path);
}

static void lead_idle(struct twr_node *node, struct twr_peer *peer, struct twr_rail *rail,
		      const struct offer *offer)
{
	char reason[TWR_REASON_SIZE];

	if (!offer->heard || !peer->rails.their_version)
		return;
	if (!offer->count || *node->module_fault || !peer->rails.their_module) {
		rail->mine.path = offer->paths[0];
		twr_print(rail->device, "%s", node->ports.halves[id_of(peer, rail)].device);
	}
	if (*node->module_fault || !peer->rails.their_module) {
		twr_print(reason, "%s: no module", *node->module_fault ? node->name : peer->name);
		settle(node, peer, rail, TWR_PHASE_DOWN, reason);
	} else if (!offer->count) {
		settle(node, peer, rail, TWR_PHASE_FAILED,
		       "the halves have no kind of GID in common; give each an IPv4 address");
	} else if (peer->installed && twr_due(node, rail->retry_at)) {
		attempt(node, peer, rail, offer->paths[rail->failures % offer->count]);
	}
}

static void lead(struct twr_node *node, struct twr_peer *peer)
{
	uint8_t remote[TWR_PORTS];

	match_links(node, peer, remote);
	twr_for_each_peer_rail(rail, peer) {
		unsigned int half = id_of(peer, rail), port = remote[half / 2];
		struct offer offer = { .heard = port != TWR_NO_PORT &&
						hears(node, peer, half, port) };

		if (offer.heard)
			offer.count = twr_paths_offer(offer.paths, &node->ports.halves[half],
						      twr_peer_half(peer, half, port));
		if (rail->mine.phase >= TWR_PHASE_PROVING)
			lead_busy(node, peer, rail, &offer);
		if (rail->mine.phase < TWR_PHASE_PROVING)
			lead_idle(node, peer, rail, &offer);
	}
}

/* The follower */

static void follow(struct twr_node *node, struct twr_peer *peer, struct twr_rail *rail)
{
	const struct twr_rail_view *theirs = &rail->theirs;
	struct twr_path path = twr_path_mirror(&theirs->path);

	if (theirs->phase == TWR_PHASE_PROVING) {
		if (memcmp(theirs->secret, rail->mine.secret, TWR_SECRET_SIZE) != 0 &&
		    peer->installed)
			begin(node, peer, rail, path, theirs->secret);
	} else if (theirs->phase == TWR_PHASE_NONE) {
		if (rail->mine.phase >= TWR_PHASE_PROVING)
			settle(node, peer, rail, TWR_PHASE_DOWN, "the other end has lost it");
	} else if (theirs->phase != TWR_PHASE_PROVED) {
		const struct twr_half *half = half_of(node, rail, &path);

		/* With no link here, our own reason is the better one. */
		if (!half->active)
			return;
		rail->failures += rail->mine.phase == TWR_PHASE_PROVING;
		settle(node, peer, rail, theirs->phase, theirs->reason);
		rail->mine.path = path;
		twr_print(rail->device, "%s", half->device);
	}
}

/* Exchanging views */

static void pack_view(struct twr_packer *out, const struct twr_rail_view *view, int reason_size)
{
	size_t begin = twr_pack_begin(out);
	char reason[TWR_REASON_SIZE];

	twr_print(reason, "%.*s", reason_size, view->reason);
	twr_pack(out, view->phase, 1);
	twr_pack(out, (view->usable ? VIEW_USABLE : 0) | (view->doubted ? VIEW_DOUBTED : 0), 1);
	twr_pack_bytes(out, view->secret, sizeof(view->secret));
	twr_pack_bytes(out, &view->path.local, sizeof(view->path.local));
	twr_pack_bytes(out, &view->path.remote, sizeof(view->path.remote));
	twr_pack(out, view->path.mtu, 2);
	twr_pack_text(out, reason);
	twr_pack_end(out, begin);
}

static bool unpack_view(struct twr_unpacker in, struct twr_rail_view *view)
{
	unsigned int flags;

	view->phase = twr_unpack(&in, 1);
	flags = twr_unpack(&in, 1);
	view->usable = flags & VIEW_USABLE;
	view->doubted = flags & VIEW_DOUBTED;
	twr_unpack_bytes(&in, view->secret, sizeof(view->secret));
	twr_unpack_bytes(&in, &view->path.local, sizeof(view->path.local));
	twr_unpack_bytes(&in, &view->path.remote, sizeof(view->path.remote));
	view->path.mtu = twr_unpack(&in, 2);
	twr_unpack_text(&in, view->reason, sizeof(view->reason));
	return !in.bad && view->phase <= TWR_PHASE_PROVED;
}

static void tell(struct twr_node *node, struct twr_peer *peer)
{
	struct twr_packer out = TWR_PACKER(TWR_BODY_MAX);
	struct twr_rails *rails = &peer->rails;
	int reasons = 0;

	twr_for_each_peer_rail(rail, peer)
		reasons += !!*rail->mine.reason;
	twr_pack(&out, rails->version, 8);
	twr_pack(&out, rails->their_version, 8);
	twr_pack(&out, rails->confirmed < rails->version, 1);
	twr_pack(&out, !*node->module_fault, 1);
	twr_for_each_peer_rail(rail, peer)
		pack_view(&out, &rail->mine, reasons ? REASON_BUDGET / reasons : 0);
	twr_peer_send(node, peer, TWR_FRAME_RAILS, &out);
	rails->sent = rails->version;
	rails->owed = false;
	rails->resend_at = node->now + TWR_RESEND_MS;
}

void twr_rails_receive(struct twr_node *node, struct twr_peer *peer, struct twr_message *message)
{
	struct twr_unpacker *in = &message->body;
	struct twr_rail_view views[TWR_PEER_RAILS];
	struct twr_rails *rails = &peer->rails;
	uint64_t version = twr_unpack(in, 8);
	uint64_t confirmed = twr_unpack(in, 8);
	bool wanted = twr_unpack(in, 1);
	bool module = twr_unpack(in, 1);

	for (unsigned int id = 0; id < TWR_PEER_RAILS; id++) {
		if (!unpack_view(twr_unpack_record(in), &views[id])) {
			twr_complain(node, "%s sent a malformed frame", peer->name);
			return;
		}
	}
	if (version < rails->their_version)
		return;
	rails->their_version = version;
	rails->their_module = module;
	rails->owed |= wanted;
	if (confirmed > rails->confirmed && confirmed <= rails->version)
		rails->confirmed = confirmed;
	for (unsigned int id = 0; id < TWR_PEER_RAILS; id++)
		rails->of[id].theirs = views[id];
}

void twr_rails_turn(struct twr_node *node, struct twr_peer *peer)
{
	struct twr_rails *rails = &peer->rails;

	twr_for_each_peer_rail(rail, peer) {
		watch(node, peer, rail);
		if (!leads(node, peer) && rails->their_version)
			follow(node, peer, rail);
	}
	if (leads(node, peer))
		lead(node, peer);
	twr_for_each_peer_rail(rail, peer) {
		if (twr_rail_is_up(rail) && !rail->was_up)
			twr_log(node, "rail %u to %s is up: %s, %s GID %u, MTU %u",
				id_of(peer, rail), peer->name, rail->device,
				twr_path_kind_name(&rail->mine.path), rail->gid_index,
				rail->mine.path.mtu);
		rail->was_up = twr_rail_is_up(rail);
		if (rail->was_up)
			rail->failures = 0;
	}
	if (!peer->verified || twr_peer_is_silent(node, peer))
		return;
	if (rails->owed || rails->sent < rails->version ||
	    (rails->confirmed < rails->version && twr_due(node, rails->resend_at)))
		tell(node, peer);
	if (rails->confirmed < rails->version)
		twr_due(node, rails->resend_at);
}

/* Events */

void twr_rails_greet(struct twr_peer *peer)
{
	peer->rails.their_version = 0;
	peer->rails.confirmed = 0;
	twr_for_each_peer_rail(rail, peer)
		rail->theirs = (struct twr_rail_view){ 0 };
	twr_rails_touch(peer);
	twr_rails_retry(peer);
}

void twr_rails_retry(struct twr_peer *peer)
{
	twr_for_each_peer_rail(rail, peer) {
		rail->failures = 0;
		rail->retry_at = 0;
	}
}

void twr_rails_lost(struct twr_node *node, struct twr_peer *peer, const char *device)
{
	twr_for_each_peer_rail(rail, peer) {
		if (rail->mine.phase < TWR_PHASE_PROVING ||
		    (device && strcmp(device, rail->device) != 0))
			continue;
		cancel(node, rail);
		rail->mine.phase = TWR_PHASE_DOWN;
		rail->mine.usable = false;
		rail->blocked = true;
		if (device)
			twr_print(rail->mine.reason, "%s: %s is gone", node->name, device);
		else
			twr_print(rail->mine.reason, "%s: no module", node->name);
		changed(peer, rail);
	}
}

/* The next turn checks the path, and takes the rail down if its half has changed meanwhile. */
void twr_rails_adopt(struct twr_node *node, struct twr_peer *peer,
		     const struct twr_module_rail *held)
{
	struct twr_rail *rail = &peer->rails.of[held->id];
	const struct twr_half *half;

	twr_print(rail->device, "%s", held->device);
	rail->gid_index = held->gid_index;
	rail->mine = (struct twr_rail_view){
		.phase = held->proved ? TWR_PHASE_PROVED : TWR_PHASE_DOWN,
		.usable = held->proved,
		.path = { .remote = held->path.remote, .mtu = held->path.mtu },
	};
	if (!held->proved)
		twr_print(rail->mine.reason, "%s: it was not proved when the daemon started",
			  node->name);
	half = half_of(node, rail, &rail->mine.path);
	memcpy(rail->mine.path.local.mac, half->mac, TWR_MAC_SIZE);
	for (enum twr_gid_kind kind = 0; kind < TWR_GID_KINDS; kind++) {
		if (kind == twr_gid_kind(held->path.remote.gid))
			memcpy(rail->mine.path.local.gid, half->gids[kind].raw, TWR_GID_SIZE);
	}
	changed(peer, rail);
}

void twr_rails_doubt(struct twr_peer *peer, unsigned int id)
{
	struct twr_rail *rail = &peer->rails.of[id];

	if (rail->mine.phase == TWR_PHASE_PROVED && !rail->mine.doubted) {
		rail->mine.doubted = true;
		changed(peer, rail);
	}
}
