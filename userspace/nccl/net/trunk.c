// SPDX-License-Identifier: MIT
/* A trunk's life. It carries a communicator's connections to one peer, and goes with the last. */
#include <stdlib.h>

#include "base/error.h"
#include "base/format.h"
#include "base/wait.h"
#include "net.h"

int twr_net_trunk_add(struct twr_net_domain *domain, struct twr_net_trunk **trunk, bool sending,
		      const struct twr_cluster_peer *peer, const uint8_t secret[TWR_SECRET_SIZE])
{
	struct twr_net_trunk *added = calloc(1, sizeof(*added));
	int error;

	if (!added)
		return twr_domain_fail(-ENOMEM, "make a connection");
	error = twr_region_alloc(domain->domain, &added->mailbox, sizeof(struct twr_net_mailbox),
				 TWR_REGION_REMOTE);
	if (error) {
		free(added);
		return error;
	}
	added->domain = domain;
	added->sending = sending;
	added->dial.turn = -1;
	added->peer = *peer;
	memcpy(added->secret, secret, TWR_SECRET_SIZE);
	twr_list_append(&domain->trunks, &added->node);
	*trunk = added;
	return 0;
}

static int open_channel(struct twr_net_trunk *trunk)
{
	struct twr_channel *channel;
	int error;

	if (trunk->channel || twr_deadline_left(trunk->retry_ns))
		return 0;
	trunk->retry_ns = twr_deadline_after(TWR_NET_RETRY_MS);
	error = twr_net_domain_open_channel(trunk->domain, &channel, &trunk->peer, trunk->secret);
	/* A sender that had to dial twice has asked for this trunk twice. */
	if (error)
		return error == -EAGAIN || error == -EADDRINUSE ? 0 : error;
	trunk->channel = channel;
	trunk->channel_handle = channel->handle;
	trunk->ring = channel->ring;
	trunk->doorbell_index = channel->status_index;
	trunk->status = &channel->ring->view.status[channel->status_index];
	trunk->doorbell = &channel->ring->view.doorbells[channel->status_index];
	trunk->done = &channel->ring->view.done[channel->status_index];
	return 0;
}

int twr_net_offer(struct twr_channel *channel, struct twr_region *region)
{
	int error = twr_channel_offer(channel, TWR_NET_MAILBOX_SLOT, region);

	if (error && twr_channel_check(channel))
		return twr_channel_check(channel);
	return error ? twr_domain_fail(error, "export a mailbox") : 0;
}

static int advance_opening(struct twr_net_trunk *trunk)
{
	int error = open_channel(trunk);

	if (error)
		return error;
	if (!trunk->channel ||
	    TWR_STATUS_STATE(READ_ONCE(*trunk->status)) == TWR_CHANNEL_CONNECTING)
		return trunk->sending ? twr_net_dial_advance(trunk) : 0;
	twr_net_dial_stop(&trunk->dial);
	twr_print(trunk->peer.name, "%s", trunk->channel->peer); /* that one is fit to print */
	error = twr_net_offer(trunk->channel, trunk->mailbox);
	if (!error)
		trunk->stage = TWR_NET_IMPORTING;
	return error;
}

int twr_net_trunk_advance(struct twr_net_trunk *trunk)
{
	int error = trunk->stage == TWR_NET_OPENING ? advance_opening(trunk) : 0;

	if (error || trunk->stage != TWR_NET_IMPORTING)
		return error;
	error = twr_channel_import(trunk->channel, TWR_NET_MAILBOX_SLOT, NULL, 0);
	if (!error)
		trunk->stage = TWR_NET_READY;
	return error == -ETIMEDOUT ? 0 : error;
}

bool twr_net_trunk_was_left(const struct twr_net_trunk *trunk)
{
	uint32_t status = trunk->channel ? READ_ONCE(*trunk->status) : 0;

	return trunk->broken || TWR_STATUS_STATE(status) == TWR_CHANNEL_CLOSED ||
	       TWR_STATUS_FAULT(status) == TWR_FAULT_PEER_ABORTED;
}

int twr_net_trunk_check(const struct twr_net_trunk *trunk)
{
	if (trunk->broken)
		return twr_fail(
			-ECANCELED,
			"the connections with node %s were given up, with memory still in use",
			trunk->peer.name);
	return twr_channel_check(trunk->channel);
}

void twr_net_trunk_break(struct twr_net_trunk *trunk)
{
	struct twr_backoff backoff = { .timeout_ms = -1 };

	if (trunk->broken)
		return;
	WRITE_ONCE(trunk->broken, true);
	/* The doorbell is never given back. A put to a closed channel would fail the whole ring. */
	while (__atomic_test_and_set(&trunk->ringing, __ATOMIC_ACQUIRE))
		twr_backoff_pause(&backoff);
	/* A posted receive has invited its send, which then fails in its test as on any NIC. */
	if (!trunk->sending)
		twr_ring_drain(trunk->channel);
	twr_channel_abort(trunk->channel, 0);
	trunk->channel = NULL;
}

void twr_net_trunk_remove(struct twr_net_trunk *trunk)
{
	twr_net_dial_stop(&trunk->dial);
	twr_channel_close(trunk->channel);
	twr_region_remove(trunk->mailbox);
	twr_list_remove(&trunk->node);
	free(trunk);
}
