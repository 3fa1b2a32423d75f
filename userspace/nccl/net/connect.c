// SPDX-License-Identifier: MIT
/*
 * An end's life. A channel's ends must name each other's node, but a listener cannot know who will
 * connect. So it opens a channel to every peer, with one random secret, and keeps the one that is
 * answered. The engines do that by themselves, which leaves nothing for a caller to wait for.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#include "lib/error.h"
#include "lib/wait.h"
#include "net.h"

/* A listener's engine answers even if its process is busy, so only a dead one takes this long. */
#define ANSWER_MS 30000
/* For a rank that is alive but late. */
#define LATE_MS (15 * 60 * 1000)
#define RETRY_MS 100

/* With no candidates, it is a listener. */
static struct twr_net_end *new_end(struct twr_net_domain *domain, bool sending,
				   const uint8_t *secret, unsigned int candidates)
{
	struct twr_net_end *end = calloc(1, sizeof(*end));

	if (!end)
		return NULL;
	if (candidates) {
		end->stage = TWR_NET_SEEKING;
		end->candidates = calloc(candidates, sizeof(*end->candidates));
		if (!end->candidates) {
			free(end);
			return NULL;
		}
	}
	end->candidate_count = candidates;
	end->sending = sending;
	memcpy(end->secret, secret, TWR_SECRET_SIZE);
	for (unsigned int i = 0; i < TWR_NET_REQUESTS; i++)
		end->requests[i].end = end;
	twr_net_domain_add_end(domain, end);
	return end;
}

static void dismiss_candidates(struct twr_net_end *end)
{
	for (unsigned int i = 0; i < end->candidate_count; i++)
		twr_channel_close(end->candidates[i].channel);
	free(end->candidates);
	end->candidates = NULL;
	end->candidate_count = 0;
}

void twr_net_break(struct twr_net_end *end)
{
	WRITE_ONCE(end->broken, true);
	/* A posted receive has invited its send, which then fails in its test as on any NIC. */
	if (end->channel && !end->sending)
		twr_ring_drain(end->channel);
	twr_channel_abort(end->channel, 0);
	end->channel = NULL;
}

/* An orderly close tells the peer that every message which it has sent was received. */
void twr_net_close(struct twr_net_end *end)
{
	dismiss_candidates(end);
	if (twr_net_is_busy(end, NULL))
		twr_net_break(end);
	twr_channel_close(end->channel);
	twr_net_forget_memories(end);
	twr_region_remove(end->mailbox_region);
	twr_net_domain_remove_end(end);
	free(end);
}

/*
 * A daemon may be restarting, or a rail being proved. A listener's peer may have left, or still
 * have the connection that was accepted before, with the same secret.
 */
static bool may_pass(const struct twr_net_end *end, int error)
{
	return error == -ENOTCONN || error == -ENETDOWN ||
	       (!end->sending && (error == -EHOSTUNREACH || error == -EADDRINUSE));
}

/* Fails for a cause that will not pass, or for any if time is up and no channel is open. */
static int open_candidates(struct twr_net_end *end, bool last_try)
{
	bool any = false;
	int error = 0;

	end->retry_ns = twr_deadline_after(RETRY_MS);
	for (unsigned int i = 0; i < end->candidate_count; i++) {
		struct twr_net_candidate *candidate = &end->candidates[i];

		if (!candidate->channel)
			error = twr_net_domain_open_channel(end->domain, &candidate->channel,
							    candidate->node, end->secret);
		if (candidate->channel)
			any = true;
		else if (!may_pass(end, error))
			return error;
	}
	return last_try && !any ? error : 0;
}

static int offer_mailbox(struct twr_net_end *end)
{
	struct twr_domain *domain = end->domain->domain;
	int error = twr_region_alloc(domain, &end->mailbox_region,
				     TWR_NET_REQUESTS * sizeof(*end->mailbox), TWR_REGION_REMOTE);

	if (error)
		return error;
	end->mailbox = end->mailbox_region->memory.address;
	error = twr_channel_offer(end->channel, TWR_NET_MAILBOX_SLOT, end->mailbox_region);
	if (error && twr_channel_check(end->channel))
		return twr_channel_check(end->channel);
	return error ? twr_domain_fail(error, "export a connection's mailbox") : 0;
}

static int choose(struct twr_net_end *end, struct twr_net_candidate *candidate)
{
	struct twr_channel *channel = candidate->channel;
	const struct twr_ring_view *view = &channel->ring->view;

	candidate->channel = NULL;
	dismiss_candidates(end);
	end->channel = channel;
	end->channel_handle = channel->handle;
	memcpy(end->peer, channel->peer, sizeof(end->peer));
	end->ring = channel->ring;
	end->doorbell_index = channel->status_index;
	end->status = &view->status[channel->status_index];
	end->doorbell = &view->doorbells[channel->status_index];
	end->done = &view->done[channel->status_index];
	end->deadline_ns = twr_deadline_after(LATE_MS);
	WRITE_ONCE(end->stage, TWR_NET_GREETING);
	return offer_mailbox(end);
}

/* Only the node that has the secret can have answered; others end with their rails. */
static bool was_answered(const struct twr_net_end *end, struct twr_channel *channel)
{
	uint32_t status = twr_channel_status(channel);

	if (TWR_STATUS_STATE(status) != TWR_CHANNEL_FAILED)
		return TWR_STATUS_STATE(status) != TWR_CHANNEL_CONNECTING;
	return end->candidate_count == 1 || (TWR_STATUS_FAULT(status) != TWR_FAULT_PEER_REMOVED &&
					     TWR_STATUS_FAULT(status) != TWR_FAULT_NIC_REMOVED);
}

static int fail_unanswered(const struct twr_net_end *end)
{
	if (!end->sending)
		return twr_fail(-ETIMEDOUT,
				"no rank has connected after %d s; see the other ranks' logs",
				LATE_MS / 1000);
	return twr_fail(-ETIMEDOUT, "the rank on node %s has not answered after %d s: %s",
			end->candidates[0].channel->peer, ANSWER_MS / 1000,
			end->domain->local ?
				"it has ended, or the local backend cannot reach it from here" :
				"it has ended, or that node's daemon is down; see its log");
}

static int seek(struct twr_net_end *end)
{
	bool late = !twr_deadline_left(end->deadline_ns);
	int error = 0;

	for (unsigned int i = 0; i < end->candidate_count; i++) {
		struct twr_net_candidate *candidate = &end->candidates[i];

		if (!candidate->channel)
			continue;
		if (was_answered(end, candidate->channel))
			return choose(end, candidate);
		if (TWR_STATUS_ENDED(twr_channel_status(candidate->channel))) {
			twr_channel_close(candidate->channel);
			candidate->channel = NULL;
		}
	}
	if (late || !twr_deadline_left(end->retry_ns))
		error = open_candidates(end, late);
	return !error && late ? fail_unanswered(end) : error;
}

static int greet(struct twr_net_end *end)
{
	int error = twr_channel_import(end->channel, TWR_NET_MAILBOX_SLOT, NULL, 0);

	if (!error)
		WRITE_ONCE(end->stage, TWR_NET_READY);
	if (error != -ETIMEDOUT)
		return error;
	if (twr_deadline_left(end->deadline_ns))
		return 0;
	return twr_fail(error, "the rank on node %s has not finished connecting after %d s",
			end->peer, LATE_MS / 1000);
}

/* Closes @end if it fails, and otherwise hands it over once it is ready. */
static int advance(struct twr_net_end *end, struct twr_net_end **ready)
{
	int error = 0;

	if (!end->deadline_ns)
		end->deadline_ns = twr_deadline_after(end->sending ? ANSWER_MS : LATE_MS);
	if (end->stage == TWR_NET_SEEKING)
		error = seek(end);
	if (!error && end->stage == TWR_NET_GREETING)
		error = greet(end);
	if (error)
		twr_net_close(end);
	else if (end->stage == TWR_NET_READY)
		*ready = end;
	return error;
}

static int start_next(struct twr_net_end *listener)
{
	struct twr_cluster cluster;
	struct twr_net_end *end;
	int error;

	twr_net_domain_cluster(listener->domain, &cluster);
	if (!cluster.peer_count)
		return twr_fail(
			-EHOSTUNREACH,
			"node %s has no joined peer; see `twinrail status`, or use TWINRAIL_BACKEND=local for ranks of one machine",
			cluster.node);
	end = new_end(listener->domain, false, listener->secret, cluster.peer_count);
	if (!end)
		return twr_domain_fail(-ENOMEM, "listen");
	for (unsigned int i = 0; i < cluster.peer_count; i++)
		memcpy(end->candidates[i].node, cluster.peers[i].name, TWR_NAME_SIZE);
	error = open_candidates(end, false);
	if (error)
		twr_net_close(end);
	else
		listener->next = end;
	return error;
}

int twr_net_listen(struct twr_net_domain *domain, void *handle, struct twr_net_end **listener)
{
	struct twr_net_handle own = {
		.magic = TWR_NET_MAGIC,
		.version = TWR_NET_VERSION,
		.local = domain->local,
	};
	struct twr_cluster cluster;
	struct twr_net_end *made;
	int error;

	if (getrandom(own.secret, sizeof(own.secret), 0) < 0)
		return twr_domain_fail(-errno, "make a connection's secret");
	made = new_end(domain, false, own.secret, 0);
	if (!made)
		return twr_domain_fail(-ENOMEM, "listen");
	twr_net_domain_refresh(domain);
	error = start_next(made);
	if (error) {
		twr_net_close(made);
		return error;
	}
	twr_net_domain_cluster(domain, &cluster);
	memcpy(own.node, cluster.node, sizeof(own.node));
	memset(handle, 0, TWR_NET_HANDLE_SIZE);
	memcpy(handle, &own, sizeof(own));
	*listener = made;
	return 0;
}

int twr_net_accept(struct twr_net_end *listener, struct twr_net_end **end)
{
	int error;

	if (!listener->next)
		return start_next(listener);
	error = advance(listener->next, end);
	if (error || *end)
		listener->next = NULL;
	return error;
}

void twr_net_listener_close(struct twr_net_end *listener)
{
	if (listener->next)
		twr_net_close(listener->next);
	twr_net_close(listener);
}

static bool is_own_node(struct twr_net_domain *domain, const char *node)
{
	bool own;

	pthread_mutex_lock(&domain->lock);
	own = !strcmp(node, domain->cluster.node);
	pthread_mutex_unlock(&domain->lock);
	return own;
}

static int check_handle(struct twr_net_domain *domain, const struct twr_net_handle *handle)
{
	if (handle->magic != TWR_NET_MAGIC)
		return twr_fail(
			-EPROTONOSUPPORT,
			"another rank is not using this plugin; give every rank the same NCCL_NET_PLUGIN, and NCCL_NET=twinrail");
	if (handle->version != TWR_NET_VERSION)
		return twr_fail(
			-EPROTONOSUPPORT,
			"version mismatch: another rank's plugin speaks version %u, and this one %u; install the same release on every node",
			handle->version, TWR_NET_VERSION);
	if (!memchr(handle->node, 0, sizeof(handle->node)))
		return twr_fail(-EPROTO, "another rank sent a malformed handle");
	if (!handle->local != !domain->local)
		return twr_fail(
			-EPROTONOSUPPORT,
			"one rank is on the local backend and another is not; give every rank the same TWINRAIL_BACKEND");
	if (!domain->local && is_own_node(domain, handle->node))
		return twr_fail(
			-EEXIST,
			"two ranks on node %s cannot reach each other over the rails; give them one NCCL_HOSTID and one /dev/shm, or use TWINRAIL_BACKEND=local",
			handle->node);
	return 0;
}

int twr_net_connect(struct twr_net_domain *domain, const void *handle, struct twr_net_end **end)
{
	struct twr_net_handle theirs;
	struct twr_net_end *pending;
	int error;

	memcpy(&theirs, handle, sizeof(theirs));
	error = check_handle(domain, &theirs);
	if (error)
		return error;
	pending = twr_net_domain_find_end(domain, theirs.secret);
	if (!pending) {
		pending = new_end(domain, true, theirs.secret, 1);
		if (!pending)
			return twr_domain_fail(-ENOMEM, "connect");
		memcpy(pending->candidates[0].node, theirs.node, TWR_NAME_SIZE);
	}
	return advance(pending, end);
}
