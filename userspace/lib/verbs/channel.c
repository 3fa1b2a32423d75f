// SPDX-License-Identifier: MIT
/* Making and destroying a channel. Both let go of the host's lock, so other channels go on. */
#include <stdlib.h>

#include "verbs.h"

static u8 choose_rail(const struct twr_talk_peer *peer, unsigned int side,
		      const struct twr_ioc_open *arg)
{
	for (unsigned int id = side; id < TWR_PEER_RAILS; id += TWR_CHANNEL_RAILS) {
		const struct twr_talk_rail *rail = &peer->rails[id];

		if ((!arg->rails || arg->rails & 1U << id) && *rail->device &&
		    (rail->proved || arg->flags & TWR_OPEN_UNPROVED))
			return id;
	}
	return TWR_NO_RAIL;
}

static int choose_rails(struct twr_verbs_channel *channel, const struct twr_ioc_open *arg)
{
	struct twr_verbs_peer *peer = channel->peer;
	int error = -ENETDOWN;

	for (unsigned int side = 0; side < TWR_CHANNEL_RAILS; side++) {
		struct twr_eng_rail *rail = &channel->eng.rails[side];

		rail->id = choose_rail(&peer->told, side, arg);
		if (rail->id == TWR_NO_RAIL)
			continue;
		rail->counters = &peer->counters[rail->id];
		channel->pairs[side].path = peer->told.rails[rail->id];
		error = 0;
	}
	return error;
}

static int open_pairs(struct twr_verbs_channel *channel)
{
	struct twr_verbs *verbs = channel->verbs;
	int error = 0;

	for (unsigned int side = 0; side < TWR_CHANNEL_RAILS && !error; side++) {
		struct twr_eng_rail *rail = &channel->eng.rails[side];
		struct twr_queue_pair *pair = &channel->pairs[side];
		int half;

		if (rail->id == TWR_NO_RAIL)
			continue;
		half = twr_half_use(verbs, pair->path.device);
		if (half < 0)
			return half;
		rail->half = half;
		error = twr_pair_open(pair, rail, verbs->halves[half]);
	}
	return error;
}

static void lock_both(struct twr_verbs *verbs)
{
	twr_host_unlock(&verbs->host);
	pthread_mutex_lock(&verbs->setup);
	twr_host_lock(&verbs->host);
}

static bool has_secret(struct twr_verbs *verbs, const struct twr_ioc_open *arg)
{
	twr_list_for_each(node, &verbs->channels) {
		const struct twr_verbs_channel *other =
			container_of(node, struct twr_verbs_channel, node);

		if (other->eng.state < TWR_CHANNEL_CLOSED && !strcmp(other->name, arg->peer) &&
		    !memcmp(other->last.secret, arg->secret, TWR_SECRET_SIZE))
			return true;
	}
	return false;
}

int twr_verbs_channel_create(struct twr_host *host, struct twr_eng_channel **channel,
			     const struct twr_ioc_open *arg)
{
	struct twr_verbs *verbs = twr_verbs_of(host);
	struct twr_verbs_channel *created;
	int error;

	if (has_secret(verbs, arg))
		return -EADDRINUSE;
	created = calloc(1, sizeof(*created));
	if (!created)
		return -ENOMEM;
	created->verbs = verbs;
	memcpy(created->name, arg->peer, sizeof(created->name));
	memcpy(created->last.secret, arg->secret, TWR_SECRET_SIZE);
	twr_list_init(&created->work_node);
	twr_list_append(&verbs->channels, &created->node);

	error = twr_lease_take(created, arg);
	if (!error)
		error = choose_rails(created, arg);
	if (!error) {
		twr_host_unlock(host);
		pthread_mutex_lock(&verbs->setup);
		error = open_pairs(created);
		/* The engine gets the channel before the builder can take a lost half from it. */
		twr_host_lock(host);
		pthread_mutex_unlock(&verbs->setup);
	}
	if (error)
		twr_verbs_channel_destroy(&created->eng);
	else
		*channel = &created->eng;
	return error;
}

void twr_verbs_channel_destroy(struct twr_eng_channel *channel)
{
	struct twr_verbs_channel *destroyed = twr_verbs_channel_of(channel);
	struct twr_verbs *verbs = destroyed->verbs;

	twr_lease_return(destroyed);
	lock_both(verbs);
	twr_list_remove(&destroyed->work_node);
	twr_list_remove(&destroyed->node);
	twr_host_unlock(&verbs->host);
	for (unsigned int side = 0; side < TWR_CHANNEL_RAILS; side++)
		twr_pair_close(verbs, &destroyed->pairs[side]);
	pthread_mutex_unlock(&verbs->setup);
	free(destroyed);
	twr_host_lock(&verbs->host);
}
