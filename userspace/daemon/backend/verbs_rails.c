// SPDX-License-Identifier: MIT
#include "verbs_rails.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/core/io.h"

struct twr_verbs_rails_peer *twr_verbs_rails_find(const struct twr_verbs_rails *verbs_rails,
						  uint64_t id)
{
	twr_for_each_verbs_peer(peer, verbs_rails) {
		if (peer->id == id)
			return peer;
	}
	return NULL;
}

struct twr_verbs_rails_peer *twr_verbs_rails_named(const struct twr_verbs_rails *verbs_rails,
						   const char *name)
{
	twr_for_each_verbs_peer(peer, verbs_rails) {
		if (*name && !strcmp(peer->name, name))
			return peer;
	}
	return NULL;
}

struct twr_verbs_rails_peer *twr_verbs_rails_set_peer(struct twr_verbs_rails *verbs_rails,
						      uint64_t id, const char *name)
{
	struct twr_verbs_rails_peer *namesake = twr_verbs_rails_named(verbs_rails, name);
	struct twr_verbs_rails_peer *peer = twr_verbs_rails_find(verbs_rails, id);

	for (unsigned int i = 0; !peer && i < TWR_MAX_PEERS; i++) {
		if (!verbs_rails->peers[i])
			peer = verbs_rails->peers[i] = calloc(1, sizeof(*peer));
	}
	if (!peer || peer == namesake)
		return peer;
	if (namesake)
		*namesake->name = '\0';
	peer->id = id;
	twr_print(peer->name, "%s", name);
	verbs_rails->unsaved = true;
	return peer;
}

void twr_verbs_rails_delete(struct twr_verbs_rails *verbs_rails, struct twr_verbs_rails_peer *peer)
{
	for (unsigned int i = 0; i < TWR_MAX_PEERS; i++) {
		if (verbs_rails->peers[i] == peer)
			verbs_rails->peers[i] = NULL;
	}
	free(peer);
	verbs_rails->unsaved = true;
}

/* The module does not keep a path's local end, so a rail that was read from it has none. */
static bool same_path(const struct twr_module_rail *a, const struct twr_module_rail *b)
{
	return !strcmp(a->device, b->device) && a->gid_index == b->gid_index &&
	       a->path.mtu == b->path.mtu &&
	       !memcmp(&a->path.remote, &b->path.remote, sizeof(a->path.remote));
}

bool twr_verbs_rails_set_rail(struct twr_verbs_rails *verbs_rails,
			      struct twr_verbs_rails_peer *peer, const struct twr_module_rail *held)
{
	struct twr_verbs_rail *rail = &peer->rails[held->id];
	bool same = same_path(&rail->held, held);

	if (same && rail->held.proved == held->proved &&
	    rail->held.traffic_class == held->traffic_class)
		return false;
	rail->held = *held;
	rail->proved &= same && held->proved;
	peer->changed = true;
	verbs_rails->unsaved = true;
	return true;
}

void twr_verbs_rails_set_proved(struct twr_verbs_rails *verbs_rails,
				struct twr_verbs_rails_peer *peer, unsigned int rail, bool proved)
{
	if (peer->rails[rail].proved == proved)
		return;
	peer->rails[rail].proved = proved;
	peer->changed = true;
	verbs_rails->unsaved = true;
}

struct twr_module_peer twr_verbs_rails_for_node(const struct twr_verbs_rails_peer *peer)
{
	struct twr_module_peer held = { .id = peer->id };

	twr_print(held.name, "%s", peer->name);
	for (unsigned int id = 0; id < TWR_PEER_RAILS; id++) {
		const struct twr_verbs_rail *rail = &peer->rails[id];
		struct twr_module_rail *out = &held.rails[held.rail_count];

		if (!*rail->held.device)
			continue;
		*out = rail->held;
		out->proved = rail->proved;
		out->tx_bytes = rail->tx_bytes;
		held.rail_count++;
	}
	return held;
}

struct twr_talk_peer twr_verbs_rails_for_client(const struct twr_verbs_rails_peer *peer)
{
	struct twr_talk_peer told = { .id = peer->id };

	for (unsigned int id = 0; id < TWR_PEER_RAILS; id++) {
		const struct twr_module_rail *held = &peer->rails[id].held;
		struct twr_talk_rail *out = &told.rails[id];

		twr_print(out->device, "%s", held->device);
		memcpy(out->remote_gid, held->path.remote.gid, sizeof(out->remote_gid));
		out->gid_index = held->gid_index;
		out->mtu = held->path.mtu;
		out->traffic_class = held->traffic_class;
		out->proved = peer->rails[id].proved;
	}
	return told;
}
