// SPDX-License-Identifier: MIT
/* The builder: the thread that changes queue pairs for the engine, and closes lost devices. */
#include "verbs.h"

static void want(struct twr_verbs_channel *channel, bool *what)
{
	struct twr_verbs *verbs = channel->verbs;

	*what = true;
	if (twr_list_empty(&channel->work_node))
		twr_list_append(&verbs->work, &channel->work_node);
	twr_alarm_wake(&verbs->builder_alarm);
}

void twr_verbs_connect(struct twr_eng_channel *channel)
{
	struct twr_verbs_channel *ours = twr_verbs_channel_of(channel);

	want(ours, &ours->connect_wanted);
}

/* The domain's other channels wait only for a rail that is cut off in the middle of a put. */
bool twr_verbs_halt(struct twr_eng_channel *channel)
{
	struct twr_verbs_channel *ours = twr_verbs_channel_of(channel);

	twr_for_each_rail(rail, channel)
		if (twr_eng_rail_reads_sources(rail))
			twr_pair_halt(twr_pair_of(rail));
	want(ours, &ours->halt_wanted);
	return true;
}

/* The rest is called with both locks, and drops the host's for each command. */

static void connect_pairs(struct twr_verbs_channel *channel)
{
	struct twr_host *host = &channel->verbs->host;
	struct twr_eng_rail *failed = NULL;

	twr_host_unlock(host);
	twr_for_each_rail(rail, &channel->eng)
		if (!failed && twr_pair_connect(twr_pair_of(rail), rail))
			failed = rail;
	twr_host_lock(host);
	if (failed)
		twr_eng_rail_failed(failed, TWR_FAULT_RAIL_ERROR);
	twr_eng_channel_connected(&channel->eng);
}

/* A queue pair that still acknowledged liveness writes would hide the end from the peer. */
static void halt_pairs(struct twr_verbs_channel *channel)
{
	twr_host_unlock(&channel->verbs->host);
	for (unsigned int side = 0; side < TWR_CHANNEL_RAILS; side++)
		twr_pair_halt(&channel->pairs[side]);
	twr_host_lock(&channel->verbs->host);
}

static void work_on(struct twr_verbs_channel *channel)
{
	bool halt = channel->halt_wanted, connect = channel->connect_wanted;

	twr_list_remove(&channel->work_node);
	channel->halt_wanted = channel->connect_wanted = false;
	if (halt)
		halt_pairs(channel);
	else if (connect)
		connect_pairs(channel);
}

/* Only a thread with @setup takes a channel off the list, so this one stays on it. */
static void leave_half(struct twr_verbs_channel *channel, unsigned int index)
{
	struct twr_verbs *verbs = channel->verbs;

	for (unsigned int side = 0; side < TWR_CHANNEL_RAILS; side++) {
		struct twr_eng_rail *rail = &channel->eng.rails[side];

		if (!channel->pairs[side].inbox || rail->half != index)
			continue;
		if (channel->eng.engine && rail->id != TWR_NO_RAIL)
			twr_eng_channel_fail(&channel->eng, TWR_FAULT_NIC_REMOVED, rail->id);
		twr_host_unlock(&verbs->host);
		twr_pair_close(verbs, &channel->pairs[side]);
		twr_host_lock(&verbs->host);
	}
}

/* A driver that cannot take its device from us waits until we have closed it. */
static void close_lost_halves(struct twr_verbs *verbs)
{
	for (unsigned int i = 0; i < TWR_ENG_HALVES; i++) {
		if (!verbs->halves[i] || !verbs->halves[i]->lost)
			continue;
		twr_list_for_each(node, &verbs->channels)
			leave_half(container_of(node, struct twr_verbs_channel, node), i);
		twr_host_unlock(&verbs->host);
		twr_half_close(verbs, i);
		twr_host_lock(&verbs->host);
	}
}

void *twr_builder_run(void *argument)
{
	struct twr_verbs *verbs = argument;
	bool stopping = false;

	while (!stopping) {
		twr_alarm_sleep(&verbs->builder_alarm, UINT64_MAX);
		pthread_mutex_lock(&verbs->setup);
		twr_host_lock(&verbs->host);
		close_lost_halves(verbs);
		while (!twr_list_empty(&verbs->work))
			work_on(container_of(verbs->work.next, struct twr_verbs_channel,
					     work_node));
		stopping = verbs->stopping;
		twr_host_unlock(&verbs->host);
		pthread_mutex_unlock(&verbs->setup);
	}
	return NULL;
}
