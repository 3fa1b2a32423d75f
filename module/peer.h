/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TWR_PEER_H
#define TWR_PEER_H

#include "engine/engine.h"
#include "rail.h"

/* All of this is under the engine lock. */

struct twr_mod_channel;

struct twr_mod_peer {
	struct list_head node;
	u64 id;
	char name[TWR_NAME_SIZE];
	struct twr_mod_path paths[TWR_PEER_RAILS]; /* by rail id */
	struct twr_eng_counters counters[TWR_PEER_RAILS]; /* these outlive a path */
	struct list_head channels; /* those that have not ended */
	u32 channel_count;
};

extern struct list_head twr_peers;

struct twr_mod_peer *twr_peer_find(u64 id);
struct twr_mod_peer *twr_peer_named(const char *name);
int twr_peer_set(u64 id, const char *name);
void twr_peer_delete(struct twr_mod_peer *peer);
void twr_peer_add_channel(struct twr_mod_channel *channel);
/* Harmless a second time. */
void twr_peer_drop_channel(struct twr_mod_channel *channel);
/* A mask of the ids of its rails that can be used, of those on @halves. */
u32 twr_peer_usable(const struct twr_mod_peer *peer, unsigned long halves, bool unproved);

/* A mask of the indexes of the halves that have a rail. */
unsigned long twr_peers_halves(void);
void twr_peers_forget_half(const struct twr_mod_half *half);

/* Takes the lock itself. */
void twr_peers_exit(void);

#endif /* TWR_PEER_H */
