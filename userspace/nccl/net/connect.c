// SPDX-License-Identifier: MIT
/*
 * The lives of listeners and ends. A listener is only a number, and a connection is an index in a
 * trunk, so that neither costs a channel. A rank that is alive is waited for without limit, as
 * NCCL's own transports do.
 */
#include <stdlib.h>

#include "base/error.h"
#include "base/wait.h"
#include "net.h"

static struct twr_net_mailbox *mailbox_of(const struct twr_net_trunk *trunk)
{
	return trunk->mailbox->memory.address;
}

static int add_end(struct twr_net_trunk *trunk, unsigned int index, uint64_t listener,
		   struct twr_net_end **result)
{
	struct twr_net_end *end = calloc(1, sizeof(*end));

	if (!end)
		return twr_domain_fail(-ENOMEM, "make a connection");
	end->trunk = trunk;
	end->entries = mailbox_of(trunk)->entries[index];
	end->index = index;
	end->sending = trunk->sending;
	end->listener = listener;
	for (unsigned int i = 0; i < TWR_NET_REQUESTS; i++)
		end->requests[i].end = end;
	trunk->ends[index] = end;
	trunk->used |= 1ULL << index;
	trunk->live |= 1ULL << index;
	twr_net_domain_add_end(trunk->domain, end);
	*result = end;
	return 0;
}

/* The trunk's orderly close tells the peer that every message which it has sent was received. */
void twr_net_close(struct twr_net_end *end)
{
	struct twr_net_trunk *trunk = end->trunk;

	pthread_mutex_lock(&end->domain->lock);
	if (twr_net_is_busy(end, NULL))
		twr_net_trunk_break(trunk);
	twr_net_deregister_all(end);
	trunk->ends[end->index] = NULL;
	trunk->live &= ~(1ULL << end->index);
	if (!trunk->live)
		twr_net_trunk_remove(trunk);
	pthread_mutex_unlock(&end->domain->lock);
	twr_net_domain_remove_end(end);
	free(end);
}

static int greet(struct twr_net_end *end)
{
	struct twr_request put = {
		.signal_offset = offsetof(struct twr_net_mailbox, greetings) +
				 end->index * sizeof(struct twr_signal),
		.signal_value = end->listener,
	};
	uint32_t rung;
	int error = end->greeted ? 0 : twr_net_ring(end->trunk, &put, &rung);

	end->greeted = !error;
	return error == -EAGAIN ? 0 : error;
}

static bool is_greeted(const struct twr_net_trunk *trunk, unsigned int index, uint64_t listener)
{
	return twr_signal_arrived(&mailbox_of(trunk)->greetings[index], listener);
}

/* The end that is being made for @listener on @trunk, if any. */
static struct twr_net_end *find_pending(const struct twr_net_trunk *trunk, uint64_t listener)
{
	for (unsigned int i = 0; i < TWR_NET_TRUNK_ENDS; i++)
		if (trunk->ends[i] && !trunk->ends[i]->ready &&
		    trunk->ends[i]->listener == listener)
			return trunk->ends[i];
	return NULL;
}

int twr_net_listen(struct twr_net_domain *domain, void *handle, struct twr_net_listener **listener)
{
	struct twr_net_handle own = {
		.magic = TWR_NET_MAGIC,
		.version = TWR_NET_VERSION,
		.local = domain->local,
	};
	struct twr_net_listener *made = malloc(sizeof(*made));
	int error;

	if (!made)
		return twr_domain_fail(-ENOMEM, "listen");
	pthread_mutex_lock(&domain->lock);
	error = twr_net_listening_start(domain);
	own.listener = ++domain->last_listener;
	memcpy(own.secret, domain->secret, sizeof(own.secret));
	own.node_id = domain->cluster.id;
	memcpy(own.node, domain->cluster.node, sizeof(own.node));
	*made = (struct twr_net_listener){ .domain = domain, .number = own.listener };
	twr_list_append(&domain->listeners, &made->node);
	twr_net_domain_hold(domain);
	pthread_mutex_unlock(&domain->lock);
	if (error) {
		twr_net_listener_close(made);
		return error;
	}
	memset(handle, 0, TWR_NET_HANDLE_SIZE);
	memcpy(handle, &own, sizeof(own));
	*listener = made;
	return 0;
}

void twr_net_listener_close(struct twr_net_listener *listener)
{
	struct twr_net_domain *domain = listener->domain;

	pthread_mutex_lock(&domain->lock);
	twr_list_remove(&listener->node);
	if (twr_list_empty(&domain->listeners)) {
		twr_net_listening_stop(domain);
		twr_for_each_in(trunk, struct twr_net_trunk, &domain->trunks)
			if (!trunk->live)
				twr_net_trunk_remove(trunk);
	}
	pthread_mutex_unlock(&domain->lock);
	twr_net_domain_put(domain);
	free(listener);
}

/* Gives the end that @trunk's sender has asked of @listener, if any. */
static int accept_on(struct twr_net_trunk *trunk, uint64_t listener, struct twr_net_end **end)
{
	int error = twr_net_trunk_advance(trunk);

	if (error || trunk->stage != TWR_NET_READY)
		return error;
	*end = find_pending(trunk, listener);
	for (unsigned int i = 0; i < TWR_NET_TRUNK_ENDS && !*end && !error; i++)
		if (!(trunk->used & 1ULL << i) && is_greeted(trunk, i, listener))
			error = add_end(trunk, i, listener, end);
	if (*end)
		return greet(*end);
	/* With no connection on it, nothing else would say that its sender has died. */
	return error || trunk->live ? error : twr_net_trunk_check(trunk);
}

int twr_net_accept(struct twr_net_listener *listener, struct twr_net_end **end)
{
	struct twr_net_domain *domain = listener->domain;
	struct twr_net_end *found = NULL;
	int error = 0;

	pthread_mutex_lock(&domain->lock);
	twr_for_each_in(trunk, struct twr_net_trunk, &domain->trunks) {
		if (error || found || trunk->sending || twr_net_trunk_was_left(trunk))
			continue;
		error = accept_on(trunk, listener->number, &found);
		/* Its sender has left it since we looked, and will ask again on another. */
		if (!found && twr_net_trunk_was_left(trunk))
			error = 0;
	}
	if (!found && !error)
		error = twr_net_listening_serve(domain);
	if (found && found->greeted) {
		WRITE_ONCE(found->ready, true);
		*end = found;
	}
	pthread_mutex_unlock(&domain->lock);
	if (found && error)
		twr_net_close(found);
	return error;
}

static int check_handle(const struct twr_net_domain *domain, const struct twr_net_handle *handle)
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
	if (handle->node_id && handle->node_id == domain->cluster.id)
		return twr_fail(
			-EEXIST,
			"two ranks on node %s cannot reach each other over the rails; give them one NCCL_HOSTID and one /dev/shm, or use TWINRAIL_BACKEND=local",
			handle->node);
	if (!memcmp(handle->secret, domain->secret, TWR_SECRET_SIZE))
		return twr_fail(-EEXIST, "a rank cannot connect to itself");
	return 0;
}

/* The end that an earlier call began for @handle, or else a new one. */
static int get_pending(struct twr_net_domain *domain, const struct twr_net_handle *handle,
		       struct twr_net_end **end)
{
	struct twr_net_trunk *roomy = NULL;
	int error;

	twr_for_each_in(trunk, struct twr_net_trunk, &domain->trunks) {
		if (!trunk->sending ||
		    memcmp(trunk->dial.secret, handle->secret, TWR_SECRET_SIZE) != 0)
			continue;
		*end = find_pending(trunk, handle->listener);
		if (*end)
			return 0;
		if (~trunk->used && !twr_net_trunk_was_left(trunk))
			roomy = trunk;
	}
	error = roomy ? 0 : twr_net_dial_start(domain, handle, &roomy);
	if (error)
		return error;
	error = add_end(roomy, __builtin_ctzll(~roomy->used), handle->listener, end);
	if (!roomy->live)
		twr_net_trunk_remove(roomy);
	return error;
}

static int advance_sender(struct twr_net_end *end)
{
	struct twr_net_trunk *trunk = end->trunk;
	int error = twr_net_trunk_advance(trunk);

	if (error || trunk->stage != TWR_NET_READY)
		return error;
	error = twr_net_trunk_check(trunk);
	twr_acquire_from_device(); /* the peer's last put landed before the trunk ended */
	if (!is_greeted(trunk, end->index, end->listener))
		return error ? error : greet(end);
	WRITE_ONCE(end->ready, true);
	return 0;
}

int twr_net_connect(struct twr_net_domain *domain, const void *handle, struct twr_net_end **end)
{
	struct twr_net_end *pending = NULL;
	struct twr_net_handle theirs;
	bool left = false;
	int error;

	memcpy(&theirs, handle, sizeof(theirs));
	pthread_mutex_lock(&domain->lock);
	error = check_handle(domain, &theirs);
	if (!error)
		error = get_pending(domain, &theirs, &pending);
	if (pending) {
		error = advance_sender(pending);
		left = twr_net_trunk_was_left(pending->trunk);
	}
	pthread_mutex_unlock(&domain->lock);
	if (pending && error)
		twr_net_close(pending);
	else if (pending && pending->ready)
		*end = pending;
	/* The receiver closes a trunk with its last end, and the next call then begins another. */
	return left ? 0 : error;
}
