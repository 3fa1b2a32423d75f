// SPDX-License-Identifier: MIT
/*
 * How the two sides of a trunk find each other. A channel's ends must name each other's node, but a
 * listener cannot know who will connect. So while a domain has listeners, it keeps one listening
 * channel to every peer, with the secret that is in all its handles:
 *
 *   receiver                                     sender
 *   opens the listening channels                 opens its trunk, with the secret and a random salt
 *                                         <-->   dials: opens the listening channel too
 *   exports a signal                       -->
 *   opens the trunk                       <--    puts the salt there
 *   listens to that node again            <--    closes the listening channel
 *
 * The engine answers a dial by itself, which tells a receiver that is late from one that has ended.
 * Only the receiver's calls listen again, so where a trunk is open already, that tells it instead.
 * The listening channel cannot become the trunk, since its node may need another.
 */
#include <stdlib.h>
#include <sys/random.h>

#include "base/error.h"
#include "base/socket.h"
#include "base/wait.h"
#include "net.h"

struct twr_net_listening {
	uint64_t retry_ns;
	struct listening_channel {
		struct twr_channel *channel; /* NULL while it cannot be opened */
		struct twr_region *signal; /* once it has been answered */
		bool heard;
	} peers[TWR_MAX_PEERS]; /* as in the domain's cluster */
};

static void add_salt(uint8_t salted[TWR_SECRET_SIZE], const uint8_t *secret, uint64_t salt)
{
	for (unsigned int i = 0; i < TWR_SECRET_SIZE; i++)
		salted[i] = secret[i] ^ (uint8_t)(salt >> 8 * (i % sizeof(salt)));
}

/* Whether a listening channel has ended for a cause that is no rank's failure. */
static bool is_to_be_reopened(const struct twr_channel *channel)
{
	uint32_t status = twr_channel_status(channel);

	return TWR_STATUS_STATE(status) == TWR_CHANNEL_CLOSED ||
	       TWR_STATUS_FAULT(status) == TWR_FAULT_PEER_REMOVED ||
	       TWR_STATUS_FAULT(status) == TWR_FAULT_NIC_REMOVED;
}

static bool is_open(const struct twr_channel *channel)
{
	return TWR_STATUS_STATE(twr_channel_status(channel)) == TWR_CHANNEL_OPEN;
}

static int open_listening_channels(struct twr_net_domain *domain)
{
	struct twr_net_listening *listening = domain->listening;

	for (unsigned int i = 0; i < domain->cluster.peer_count; i++) {
		int error;

		if (listening->peers[i].channel)
			continue;
		error = twr_net_domain_open_channel(domain, &listening->peers[i].channel,
						    &domain->cluster.peers[i], domain->secret);
		/* A peer may have left, or the daemon not yet have heard of the last close. */
		if (error && error != -EAGAIN && error != -EHOSTUNREACH && error != -EADDRINUSE)
			return error;
	}
	/* Only now, since on verbs an open waits for a daemon that is down. */
	listening->retry_ns = twr_deadline_after(TWR_NET_RETRY_MS);
	return 0;
}

int twr_net_listening_start(struct twr_net_domain *domain)
{
	struct twr_cluster cluster;
	int error;

	/* A new handle must be answered, however long it is until its accept. */
	if (domain->listening)
		return twr_net_listening_serve(domain);
	/* While the daemon restarts, its last answer stands. */
	if (!domain->local && !twr_daemon_cluster(&cluster))
		domain->cluster = cluster;
	if (!domain->cluster.peer_count)
		return twr_fail(
			-EHOSTUNREACH,
			"node %s has no joined peer; see `twinrail status`, or use TWINRAIL_BACKEND=local for ranks of one machine",
			domain->cluster.node);
	domain->listening = calloc(1, sizeof(*domain->listening));
	if (!domain->listening)
		return twr_domain_fail(-ENOMEM, "listen");
	error = open_listening_channels(domain);
	if (error)
		twr_net_listening_stop(domain);
	return error;
}

static void close_listening_channel(struct listening_channel *peer)
{
	twr_channel_close(peer->channel);
	twr_region_remove(peer->signal);
	*peer = (struct listening_channel){ 0 };
}

static int offer_signal(struct twr_net_domain *domain, struct listening_channel *peer)
{
	int error = twr_region_alloc(domain->domain, &peer->signal, sizeof(struct twr_signal),
				     TWR_REGION_REMOTE);

	return error ? error : twr_net_offer(peer->channel, peer->signal);
}

static int hear_salt(struct twr_net_domain *domain, struct listening_channel *peer,
		     const struct twr_cluster_peer *node)
{
	const struct twr_signal *signal = peer->signal->memory.address;
	uint64_t salt = READ_ONCE(signal->word[0]);
	uint8_t secret[TWR_SECRET_SIZE];
	struct twr_net_trunk *trunk;

	if (!salt || !twr_signal_arrived(signal, salt))
		return 0;
	peer->heard = true;
	add_salt(secret, domain->secret, salt);
	return twr_net_trunk_add(domain, &trunk, false, node, secret);
}

static int serve_peer(struct twr_net_domain *domain, unsigned int index)
{
	struct listening_channel *peer = &domain->listening->peers[index];
	/* Only a rank that has one of our handles can have answered, so its failure is ours too. */
	int error = twr_channel_check(peer->channel);

	if (!error && !peer->signal && is_open(peer->channel))
		error = offer_signal(domain, peer);
	else if (!error && peer->signal && !peer->heard)
		error = hear_salt(domain, peer, &domain->cluster.peers[index]);
	if (!is_to_be_reopened(peer->channel))
		return error;
	close_listening_channel(peer);
	domain->listening->retry_ns = 0;
	return 0;
}

int twr_net_listening_serve(struct twr_net_domain *domain)
{
	struct twr_net_listening *listening = domain->listening;
	int error = 0;

	for (unsigned int i = 0; i < domain->cluster.peer_count && !error; i++)
		if (listening->peers[i].channel)
			error = serve_peer(domain, i);
	if (error || twr_deadline_left(listening->retry_ns))
		return error;
	return open_listening_channels(domain);
}

void twr_net_listening_stop(struct twr_net_domain *domain)
{
	struct twr_net_listening *listening = domain->listening;

	if (!listening)
		return;
	for (unsigned int i = 0; i < domain->cluster.peer_count; i++)
		close_listening_channel(&listening->peers[i]);
	free(listening);
	domain->listening = NULL;
}

int twr_net_dial_start(struct twr_net_domain *domain, const struct twr_net_handle *handle,
		       struct twr_net_trunk **trunk)
{
	struct twr_net_dial dial = { .deadline_ns = twr_deadline_after(TWR_NET_PATIENCE_MS),
				     .turn = -1 };
	struct twr_cluster_peer peer = { .id = handle->node_id };
	uint8_t secret[TWR_SECRET_SIZE];
	int error;

	if (getrandom(&dial.salt, sizeof(dial.salt), 0) < 0)
		return twr_domain_fail(-errno, "make a secret");
	dial.salt |= 1;
	memcpy(peer.name, handle->node, sizeof(peer.name));
	memcpy(dial.secret, handle->secret, TWR_SECRET_SIZE);
	add_salt(secret, dial.secret, dial.salt);
	error = twr_net_trunk_add(domain, trunk, true, &peer, secret);
	if (!error)
		(*trunk)->dial = dial;
	return error;
}

/*
 * -EADDRINUSE while another trunk of this node is dialling the same domain. The local backend would
 * connect the two to each other, so there a socket's name stands for the turn.
 */
static int open_dial(struct twr_net_trunk *trunk)
{
	struct twr_net_dial *dial = &trunk->dial;

	dial->retry_ns = twr_deadline_after(TWR_NET_RETRY_MS);
	if (trunk->domain->local && dial->turn < 0) {
		struct twr_socket_name name =
			twr_socket_name("dial", dial->secret, TWR_SECRET_SIZE, 0);

		dial->turn = twr_socket_listen(&name);
		if (dial->turn < 0)
			return twr_domain_fail(dial->turn, "connect");
	}
	return twr_net_domain_open_channel(trunk->domain, &dial->channel, &trunk->peer,
					   dial->secret);
}

static int put_salt(struct twr_net_dial *dial)
{
	struct twr_channel *channel = dial->channel;
	struct twr_request put = {
		.op = TWR_OP_PUT,
		.channel = channel->handle,
		.signal_slot = TWR_NET_MAILBOX_SLOT,
		.signal_value = dial->salt,
	};
	int error = twr_channel_import(channel, TWR_NET_MAILBOX_SLOT, NULL, 0);

	if (!error)
		error = twr_put(channel->ring, channel->status_index, &put, 1);
	dial->asked = !error;
	return error == -ETIMEDOUT || error == -EAGAIN ? 0 : error;
}

static int fail_unanswered(const struct twr_net_trunk *trunk)
{
	return twr_fail(-ETIMEDOUT, "the rank on node %s has not answered after %d s: %s",
			trunk->dial.channel->peer, TWR_NET_PATIENCE_MS / 1000,
			trunk->domain->local ?
				"it has ended, or the local backend cannot reach it from here" :
				"it has ended, or that node's daemon is down; see its log");
}

static bool is_receiver_alive(const struct twr_net_trunk *dialling)
{
	twr_for_each_in(trunk, struct twr_net_trunk, &dialling->domain->trunks)
		if (trunk->sending && trunk->channel && is_open(trunk->channel) &&
		    !memcmp(trunk->dial.secret, dialling->dial.secret, TWR_SECRET_SIZE))
			return true;
	return false;
}

int twr_net_dial_advance(struct twr_net_trunk *trunk)
{
	struct twr_net_dial *dial = &trunk->dial;
	int error = 0;
	bool late;

	if (is_receiver_alive(trunk))
		dial->deadline_ns = twr_deadline_after(TWR_NET_PATIENCE_MS);
	late = !twr_deadline_left(dial->deadline_ns);
	if (!dial->channel) {
		if (late || !twr_deadline_left(dial->retry_ns))
			error = open_dial(trunk);
		if (error == -EADDRINUSE)
			dial->deadline_ns = twr_deadline_after(TWR_NET_PATIENCE_MS);
		return error == -EADDRINUSE || (error == -EAGAIN && !late) ? 0 : error;
	}
	/* Ends that have met and still lack a path are healing, which has its own deadline. */
	late = late && !twr_channel_is_healing(dial->channel);
	if (TWR_STATUS_STATE(twr_channel_status(dial->channel)) == TWR_CHANNEL_CONNECTING)
		return late ? fail_unanswered(trunk) : 0;
	dial->deadline_ns = twr_deadline_after(TWR_NET_PATIENCE_MS);
	error = dial->asked ? twr_channel_check(dial->channel) : put_salt(dial);
	if (!is_to_be_reopened(dial->channel))
		return error;
	twr_net_dial_stop(dial);
	return 0;
}

void twr_net_dial_stop(struct twr_net_dial *dial)
{
	twr_channel_close(dial->channel);
	twr_fd_close(dial->turn);
	dial->channel = NULL;
	dial->turn = -1;
	dial->asked = false;
}
