// SPDX-License-Identifier: GPL-2.0
/* The peers and rails that the daemon has installed: the only places that a channel can reach. */
#include "peer.h"

#include "channel.h"
#include "poller.h"

#define TWR_MOD_PEERS 1024

LIST_HEAD(twr_peers);

static unsigned int peer_count;

struct twr_mod_peer *twr_peer_find(u64 id)
{
	struct twr_mod_peer *peer;

	list_for_each_entry(peer, &twr_peers, node)
		if (peer->id == id)
			return peer;
	return NULL;
}

struct twr_mod_peer *twr_peer_named(const char *name)
{
	struct twr_mod_peer *peer;

	list_for_each_entry(peer, &twr_peers, node)
		if (!strcmp(peer->name, name))
			return peer;
	return NULL;
}

int twr_peer_set(u64 id, const char *name)
{
	struct twr_mod_peer *peer = twr_peer_find(id), *namesake = twr_peer_named(name);

	if (namesake && namesake != peer)
		return -EEXIST;
	if (!peer) {
		if (peer_count == TWR_MOD_PEERS)
			return -EMFILE;
		peer = kzalloc(sizeof(*peer), GFP_ATOMIC);
		if (!peer)
			return -ENOMEM;
		peer->id = id;
		INIT_LIST_HEAD(&peer->channels);
		list_add_tail(&peer->node, &twr_peers);
		peer_count++;
	}
	strscpy(peer->name, name, sizeof(peer->name));
	return 0;
}

void twr_peer_add_channel(struct twr_mod_channel *channel)
{
	list_add(&channel->peer_node, &channel->peer->channels);
	channel->peer->channel_count++;
}

void twr_peer_drop_channel(struct twr_mod_channel *channel)
{
	if (list_empty(&channel->peer_node))
		return;
	list_del_init(&channel->peer_node);
	channel->peer->channel_count--;
}

/* A channel that is over no longer touches the peer's counters. */
void twr_peer_delete(struct twr_mod_peer *peer)
{
	struct twr_mod_channel *channel;

	while ((channel = list_first_entry_or_null(&peer->channels, struct twr_mod_channel,
						   peer_node))) {
		twr_peer_drop_channel(channel);
		twr_eng_channel_fail(&channel->eng, TWR_FAULT_PEER_REMOVED, 0);
	}
	list_del(&peer->node);
	peer_count--;
	kfree(peer);
}

u32 twr_peer_usable(const struct twr_mod_peer *peer, unsigned long halves, bool unproved)
{
	u32 ids = 0;

	for (int id = 0; id < TWR_PEER_RAILS; id++) {
		const struct twr_mod_path *path = &peer->paths[id];

		if (path->half && (halves & BIT(path->half->index)) &&
		    (unproved || (path->proved && !path->half->down)))
			ids |= BIT(id);
	}
	return ids;
}

unsigned long twr_peers_halves(void)
{
	unsigned long mask = 0;
	struct twr_mod_peer *peer;

	list_for_each_entry(peer, &twr_peers, node)
		for (int id = 0; id < TWR_PEER_RAILS; id++)
			if (peer->paths[id].half)
				mask |= BIT(peer->paths[id].half->index);
	return mask;
}

void twr_peers_forget_half(const struct twr_mod_half *half)
{
	struct twr_mod_peer *peer;

	list_for_each_entry(peer, &twr_peers, node)
		for (int id = 0; id < TWR_PEER_RAILS; id++)
			if (peer->paths[id].half == half)
				peer->paths[id].half = NULL;
}

void twr_peers_exit(void)
{
	struct twr_mod_peer *peer, *next;

	twr_engine_lock();
	list_for_each_entry_safe(peer, next, &twr_peers, node)
		twr_peer_delete(peer);
	twr_engine_unlock();
}
