// SPDX-License-Identifier: MIT
#include "watch.h"

#include <errno.h>

#include "base/wait.h"
#include "lib/domain.h"

static uint32_t status_of(const struct twr_comm *comm, unsigned int peer)
{
	uint32_t status = twr_channel_status(comm->channels[twr_peer_index(comm->wire.rank, peer)]);

	twr_acquire_from_device(); /* all that the peer finished landed before its status changed */
	return status;
}

bool twr_watch_gone(const struct twr_comm *comm, unsigned int peer)
{
	return TWR_STATUS_ENDED(status_of(comm, peer));
}

static int blame(struct twr_comm *comm, uint64_t call, enum twr_cause cause, unsigned int peer,
		 uint64_t detail)
{
	struct twr_failure failure = { .reason = twr_reason(cause, comm->wire.rank, peer, detail),
				       .call = call };

	return twr_comm_fail(comm, &failure);
}

/* Only a peer that still owes its signal matters: one that has finished may leave. */
int twr_watch_look(struct twr_comm *comm, struct twr_watch *watch)
{
	const struct twr_signal *signal = (void *)((char *)comm->receive.address + watch->offset);
	uint32_t status = status_of(comm, watch->peer);

	watch->seen = READ_ONCE(signal->word[0]);
	if (!((watch->seen ^ watch->value) & watch->mask) &&
	    twr_signal_arrived(signal, watch->seen))
		return 1;
	if (TWR_STATUS_ENDED(status))
		return blame(comm, watch->call, TWR_CAUSE_LOST, watch->peer, status);
	return 0;
}

static int give_up(struct twr_comm *comm, uint64_t call, enum twr_cause cause, unsigned int peer)
{
	if (twr_unless_interrupted(0))
		return twr_comm_fail_locally(comm, -EINTR);
	return blame(comm, call, cause, peer, comm->timeout_ms);
}

int twr_watch_late(struct twr_comm *comm, uint64_t call, unsigned int peer)
{
	return give_up(comm, call, TWR_CAUSE_LATE, peer);
}

int twr_watch_disagree(struct twr_comm *comm, uint64_t call, unsigned int peer, uint64_t seen)
{
	struct twr_failure failure = {
		.reason = twr_reason(TWR_CAUSE_DISAGREED, comm->wire.rank, peer, call),
		.call = call,
		.peer_call = seen & TWR_CALL_MASK,
	};

	return twr_comm_fail(comm, &failure);
}

/* The ring gave @error: blames the channel of one of @requests, if it has ended. */
static int blame_requests(struct twr_comm *comm, uint64_t call, const struct twr_request *requests,
			  unsigned int count, int error)
{
	for (unsigned int index = 0; index < twr_comm_peers(comm); index++) {
		unsigned int peer = twr_peer_rank(comm->wire.rank, index);

		for (unsigned int i = 0; comm->channels[index] && i < count; i++)
			if (requests[i].channel == comm->wire.channels[index] &&
			    twr_watch_gone(comm, peer))
				return blame(comm, call, TWR_CAUSE_LOST, peer,
					     status_of(comm, peer));
	}
	return twr_comm_fail_locally(comm, twr_unless_interrupted(error));
}

int twr_watch_put(struct twr_comm *comm, uint64_t call, unsigned int doorbell,
		  const struct twr_request *requests, unsigned int count)
{
	int error = twr_put(comm->ring, doorbell, requests, count);

	if (error == -EAGAIN) {
		/* The peers have those puts already; only their acknowledgements are late. */
		error = twr_ring_flush(comm->ring, doorbell, comm->ring->view.depth - count,
				       comm->timeout_ms);
		if (!error)
			error = twr_put(comm->ring, doorbell, requests, count);
	}
	return error ? blame_requests(comm, call, requests, count, error) : 0;
}

/* A channel's end counts its puts as sent. That fails no call, since its peer may have finished. */
int twr_watch_sent(struct twr_comm *comm, uint64_t call, unsigned int doorbell)
{
	const struct twr_ring_view *view = &comm->ring->view;
	const uint32_t *sent = (const void *)(twr_ring_sent(comm->ring, view->header) +
					      (size_t)doorbell * twr_ring_sent_stride(comm->ring));
	struct twr_backoff backoff = { .timeout_ms = comm->timeout_ms };
	uint32_t rung = READ_ONCE(view->doorbells[doorbell]);

	while ((int32_t)(rung - READ_ONCE(*sent)) > 0 && !READ_ONCE(view->header->fault))
		if (!twr_backoff_pause(&backoff))
			return give_up(comm, call, TWR_CAUSE_UNSENT, comm->wire.rank);
	return 0;
}
