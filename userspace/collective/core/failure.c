// SPDX-License-Identifier: MIT
/* The sticky failure: tracing it to its root, putting it in words, and telling the peers. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/format.h"
#include "communicator.h"
#include "lib/domain.h"
#include "lib/fault.h"
#include "outage.h"
#include "sum.h"

static struct twr_phrase describe_rank(const struct twr_comm *comm, unsigned int rank)
{
	struct twr_phrase text;

	snprintf(text.is, sizeof(text.is), "rank %u on %s", rank, twr_comm_node(comm, rank));
	return text;
}

struct twr_phrase twr_describe_call(uint64_t call)
{
#define NAME(kind, number, name) [number] = (name),
	static const char *const names[16] = { TWR_COLLECTIVES(NAME)
						       TWR_BORROWING_COLLECTIVES(NAME) };
	unsigned int collective = TWR_CALL_COLLECTIVE(call), detail = TWR_CALL_REDUCTION(call);
	const struct twr_type_info *type = twr_type_info(TWR_CALL_TYPE(call));
	uint64_t count = TWR_CALL_COUNT(call);
	struct twr_phrase text;

	twr_print(text.is, "%s", names[collective] ? names[collective] : "another collective");
	if (!names[collective] || !type || collective == TWR_COLLECTIVE_BARRIER ||
	    collective == TWR_COLLECTIVE_COUNTS)
		return text;
	if (collective == TWR_COLLECTIVE_ALL_REDUCE_NORM) {
		twr_append(
			text.is, sizeof(text.is), " with rows %" PRIu64 ", hidden %u and type %s",
			count >> TWR_HIDDEN_BITS, (unsigned int)call & TWR_MAX_HIDDEN, type->name);
		return text;
	}
	if (collective == TWR_COLLECTIVE_FUSED) {
		twr_append(text.is, sizeof(text.is), " whose counts have the digest %" PRIx64,
			   count);
		return text;
	}
	if (collective == TWR_COLLECTIVE_REDUCE) {
		twr_append(text.is, sizeof(text.is), " to root %" PRIu64, count >> TWR_ROOT_SHIFT);
		count %= UINT64_C(1) << TWR_ROOT_SHIFT;
	}
	if (collective == TWR_COLLECTIVE_BROADCAST)
		twr_append(text.is, sizeof(text.is), " from root %u", detail);
	else if (collective != TWR_COLLECTIVE_MESSAGE && twr_reduction_name(detail))
		twr_append(text.is, sizeof(text.is), " (%s)", twr_reduction_name(detail));
	twr_append(text.is, sizeof(text.is), " with %s %" PRIu64 " and type %s",
		   collective == TWR_COLLECTIVE_UNEVEN ? "width" : "count", count, type->name);
	return text;
}

/* NULL for this rank, for one that it has no channel to, and for a number that a peer made up. */
static struct twr_channel *channel_to(const struct twr_comm *comm, unsigned int rank)
{
	if (rank == comm->wire.rank || rank >= comm->wire.layout.ranks)
		return NULL;
	return __atomic_load_n(&comm->channels[twr_peer_index(comm->wire.rank, rank)],
			       __ATOMIC_ACQUIRE);
}

/* A peer that gave up is a symptom, as is an engine here that gave up a wait. They have a reason. */
static uint64_t root_reason(const struct twr_comm *comm, uint64_t reason)
{
	for (unsigned int hop = 0; hop < twr_comm_peers(comm); hop++) {
		struct twr_channel *channel = channel_to(comm, TWR_REASON_CULPRIT(reason));
		struct twr_channel_info info = { .size = sizeof(info) };

		if (TWR_REASON_CAUSE(reason) != TWR_CAUSE_LOST || !channel ||
		    twr_channel_query(channel, &info) ||
		    (TWR_STATUS_FAULT(info.status) != TWR_FAULT_PEER_ABORTED &&
		     TWR_STATUS_FAULT(info.status) != TWR_FAULT_ABORTED) ||
		    !TWR_REASON_CAUSE(info.reason))
			break;
		reason = info.reason;
	}
	return reason;
}

/* Whether this rank's call is the one that stands beside the reporter's, not an earlier or later. */
static bool is_same_turn(const struct twr_comm *comm, const struct twr_failure *failure,
			 uint64_t reason)
{
	return TWR_CALL_COLLECTIVE(reason) != TWR_COLLECTIVE_MESSAGE &&
	       TWR_CALL_COLLECTIVE(failure->call) != TWR_COLLECTIVE_MESSAGE &&
	       (TWR_REASON_CULPRIT(reason) == comm->wire.rank || !comm->wire.layout.flood_capacity);
}

static int explain_disagreement(const struct twr_comm *comm, const struct twr_failure *failure,
				uint64_t reason)
{
	unsigned int other = TWR_REASON_REPORTER(reason), culprit = TWR_REASON_CULPRIT(reason);
	uint64_t other_call = TWR_REASON_DETAIL(reason);

	if (other == comm->wire.rank) {
		other = culprit;
		other_call = failure->peer_call;
	} else if (other_call == failure->call || !is_same_turn(comm, failure, reason)) {
		return twr_fail(-EPROTO, "ranks disagree: %s did not call %s, as %s did",
				describe_rank(comm, culprit).is, twr_describe_call(other_call).is,
				describe_rank(comm, other).is);
	}
	return twr_fail(-EPROTO, "ranks disagree: %s called %s, but %s called %s",
			describe_rank(comm, other).is, twr_describe_call(other_call).is,
			describe_rank(comm, comm->wire.rank).is,
			twr_describe_call(failure->call).is);
}

static bool is_cut_off(const struct twr_comm *comm)
{
	for (unsigned int rank = 0; rank < comm->wire.layout.ranks; rank++) {
		struct twr_channel *channel = channel_to(comm, rank);

		if (channel && !TWR_FAULT_OF_PATH(TWR_STATUS_FAULT(twr_channel_status(channel))) &&
		    !twr_channel_is_healing(channel))
			return false;
	}
	return true;
}

/* Returns 0 if there is no cable to name. */
static int explain_outage(const struct twr_comm *comm, uint64_t reason)
{
	unsigned int fault = TWR_STATUS_FAULT(TWR_REASON_DETAIL(reason));
	struct twr_outage outage = { .reporter = TWR_REASON_REPORTER(reason),
				     .lost = TWR_REASON_CULPRIT(reason) };
	struct twr_channel *channel = channel_to(comm, outage.lost);
	bool mine = outage.reporter == comm->wire.rank && channel;
	int error = mine ? twr_channel_check(channel) : 0;
	char cable[256];

	outage.at_reporter = fault == TWR_FAULT_LINK_DOWN || fault == TWR_FAULT_NIC_REMOVED ||
			     (mine && is_cut_off(comm));
	if (!twr_outage_describe(cable, sizeof(cable), &comm->team, comm->wire.layout.ranks,
				 outage))
		return 0;
	return twr_fail(error ? error : -ENOLINK, "no path over %s: %s lost %s%s%s", cable,
			describe_rank(comm, outage.reporter).is,
			describe_rank(comm, outage.lost).is, error ? ": " : "",
			error ? twr_last_error() : "");
}

static int explain_loss(const struct twr_comm *comm, uint64_t reason)
{
	unsigned int reporter = TWR_REASON_REPORTER(reason), culprit = TWR_REASON_CULPRIT(reason);
	struct twr_channel *channel = channel_to(comm, culprit);
	uint32_t status = TWR_REASON_DETAIL(reason);
	int error;

	if (TWR_STATUS_STATE(status) == TWR_CHANNEL_CLOSED)
		return twr_fail(-EPIPE, "%s destroyed its communicator while %s waited for it",
				describe_rank(comm, culprit).is, describe_rank(comm, reporter).is);
	if (TWR_STATUS_FAULT(status) == TWR_FAULT_PEER_DIED)
		return twr_fail(-ECONNRESET, "%s died: its process ended while %s waited for it",
				describe_rank(comm, culprit).is, describe_rank(comm, reporter).is);
	error = TWR_FAULT_OF_PATH(TWR_STATUS_FAULT(status)) ? explain_outage(comm, reason) : 0;
	if (error)
		return error;
	error = reporter == comm->wire.rank && channel ? twr_channel_check(channel) : 0;
	if (error)
		return twr_fail(error, "%s lost %s: %s", describe_rank(comm, reporter).is,
				describe_rank(comm, culprit).is, twr_last_error());
	return twr_fail(-EPIPE, "%s lost %s; the former says: %s", describe_rank(comm, reporter).is,
			describe_rank(comm, culprit).is, twr_fault_text(TWR_STATUS_FAULT(status)));
}

/* Sets the last error. */
static int explain(const struct twr_comm *comm, const struct twr_failure *failure, uint64_t reason)
{
	struct twr_phrase reporter = describe_rank(comm, TWR_REASON_REPORTER(reason));
	uint64_t detail = TWR_REASON_DETAIL(reason);

	switch (TWR_REASON_CAUSE(reason)) {
	case TWR_CAUSE_DISAGREED:
		return explain_disagreement(comm, failure, reason);
	case TWR_CAUSE_LOST:
		return explain_loss(comm, reason);
	case TWR_CAUSE_LATE:
		return twr_fail(-ETIMEDOUT,
				"%s is late: %s waited %" PRIu64 " ms for it (options.timeout_ms)",
				describe_rank(comm, TWR_REASON_CULPRIT(reason)).is, reporter.is,
				detail);
	case TWR_CAUSE_UNSENT:
		return twr_fail(-ETIMEDOUT,
				"%s waited %" PRIu64
				" ms for a peer to take its last data (options.timeout_ms)",
				reporter.is, detail);
	case TWR_CAUSE_OVERLAP:
		return twr_fail(
			-EBUSY,
			"%s ran two calls on one communicator at once; order each graph launch with the other calls",
			reporter.is);
	case TWR_CAUSE_IN_ROWS:
		return twr_fail(-ERANGE, "%s has more rows in sent than its in_rows",
				describe_rank(comm, TWR_REASON_CULPRIT(reason)).is);
	case TWR_CAUSE_OUT_ROWS:
		return twr_fail(-ERANGE, "%s was sent %" PRIu64 " rows, more than its out_rows",
				reporter.is, detail);
	case TWR_CAUSE_BOTH_SEND:
		return twr_fail(
			-EDEADLK,
			"%s and %s each wait in twr_send_to() for the other to receive; use twr_send_receive()",
			reporter.is, describe_rank(comm, TWR_REASON_CULPRIT(reason)).is);
	case TWR_CAUSE_CORRUPT:
		return twr_fail(-EBADMSG, "the packed data that %s got from %s is corrupt",
				reporter.is, describe_rank(comm, TWR_REASON_CULPRIT(reason)).is);
	case TWR_CAUSE_LOCAL:
		if (detail == ECANCELED)
			return twr_fail(-ECANCELED, "%s aborted its communicator", reporter.is);
		if (detail == EINTR)
			return twr_fail(-ECANCELED, "%s was interrupted", reporter.is);
		return twr_fail(-ECANCELED, "%s could not go on: %s", reporter.is,
				strerror((int)detail));
	default:
		return twr_fail(-ECANCELED, "%s gave up, for reason %#" PRIx64, reporter.is,
				reason);
	}
}

/* Keeps @error and the last error's text, unless an earlier failure is kept. Returns the kept. */
static int keep(struct twr_comm *comm, int error)
{
	pthread_mutex_lock(&comm->lock);
	if (!comm->error) {
		snprintf(comm->message, sizeof(comm->message), "%s", twr_last_error());
		/* Pairs with the acquire in twr_comm_check(), which then reads the message. */
		__atomic_store_n(&comm->error, error, __ATOMIC_RELEASE);
	}
	pthread_mutex_unlock(&comm->lock);
	return twr_fail(comm->error, "%s", comm->message);
}

/* If the ring refuses this, it has failed already, and the peers have been told that. */
static int abort_peers(struct twr_comm *comm, uint64_t reason)
{
	struct twr_request request = { .op = TWR_OP_ABORT, .signal_value = reason };

	twr_put(comm->ring, twr_abort_doorbell(&comm->wire.layout), &request, 1);
	return twr_comm_check(comm);
}

int twr_comm_fail(struct twr_comm *comm, const struct twr_failure *failure)
{
	uint64_t reason = root_reason(comm, failure->reason);

	keep(comm, explain(comm, failure, reason));
	return abort_peers(comm, reason);
}

int twr_comm_fail_locally(struct twr_comm *comm, int error)
{
	uint32_t rank = comm->wire.rank;

	keep(comm, twr_fail(error, "%s could not go on: %s", describe_rank(comm, rank).is,
			    twr_last_error()));
	return abort_peers(comm, twr_reason(TWR_CAUSE_LOCAL, rank, rank, -error));
}

void twr_comm_hold_failure(struct twr_comm *comm, bool hold)
{
	struct twr_failure *for_gpu = comm->send.address;

	if (!twr_check_comm(comm))
		__atomic_store_n(&for_gpu->hold_ms, hold ? TWR_HOLD_MS : 0, __ATOMIC_RELAXED);
}

void twr_comm_abort(struct twr_comm *comm)
{
	twr_comm_hold_failure(comm, false);
	if (!twr_comm_check(comm))
		twr_comm_fail_locally(comm, twr_fail(-ECANCELED, "its communicator was aborted"));
}

int twr_comm_check(struct twr_comm *comm)
{
	const struct twr_failure *from_gpu;
	uint64_t reason;
	int error = twr_check_comm(comm);

	if (error)
		return error;
	if (__atomic_load_n(&comm->error, __ATOMIC_ACQUIRE))
		return twr_fail(comm->error, "%s", comm->message);
	/* Pairs with the release in the kernel's report(), which has also told the peers. */
	from_gpu = comm->send.address;
	reason = __atomic_load_n(&from_gpu->reason, __ATOMIC_ACQUIRE);
	return reason ? keep(comm, explain(comm, from_gpu, root_reason(comm, reason))) : 0;
}
