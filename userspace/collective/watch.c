// SPDX-License-Identifier: MIT
#include "watch.h"

#include "lib/domain.h"
#include "lib/wait.h"

static uint32_t status_of(const struct twr_comm *comm, unsigned int index)
{
	uint32_t status = twr_channel_status(comm->channels[index]);

	twr_acquire_from_device(); /* all that the peer finished landed before its status changed */
	return status;
}

static bool has_arrived(const struct twr_comm *comm, struct twr_watch *watch, unsigned int index)
{
	const struct twr_signal *row = (void *)((char *)comm->receive.address + watch->row);
	const struct twr_signal *signal = &row[twr_peer_rank(comm->wire.rank, index)];
	uint64_t seen = READ_ONCE(signal->word[0]);

	watch->seen[index] = seen;
	return !((seen ^ watch->value) & watch->mask) && twr_signal_arrived(signal, seen);
}

static int blame(struct twr_comm *comm, uint64_t call, enum twr_cause cause, unsigned int index,
		 uint64_t detail)
{
	uint32_t rank = comm->wire.rank;
	struct twr_failure failure = {
		.reason = twr_reason(cause, rank, twr_peer_rank(rank, index), detail),
		.call = call,
	};

	return twr_comm_fail(comm, &failure);
}

/* Only a peer that still owes its signal matters: one that has finished may leave. */
int twr_watch(struct twr_comm *comm, struct twr_watch *watch)
{
	uint32_t awaited = (1U << twr_comm_peers(comm)) - 1;
	struct twr_backoff backoff = { .timeout_ms = comm->timeout_ms };

	do {
		for (uint32_t left = awaited; left; left &= left - 1) {
			unsigned int index = __builtin_ctz(left);
			uint32_t status = status_of(comm, index);

			if (has_arrived(comm, watch, index))
				awaited &= ~(1U << index);
			else if (TWR_STATUS_ENDED(status))
				return blame(comm, watch->call, TWR_CAUSE_LOST, index, status);
		}
		if (!awaited)
			return 0;
	} while (twr_backoff_pause(&backoff));
	return blame(comm, watch->call, TWR_CAUSE_LATE, __builtin_ctz(awaited), comm->timeout_ms);
}

/* Waiting for all before judging any means that no peer is still in an earlier call. */
int twr_watch_step(struct twr_comm *comm, struct twr_step step, uint64_t call)
{
	struct twr_watch watch = {
		.row = twr_signal_offset(step, 0),
		.value = twr_signal_value(step.number, call),
		.mask = TWR_STEP_MASK,
		.call = call,
	};
	uint32_t rank = comm->wire.rank;
	int error = twr_watch(comm, &watch);

	for (unsigned int i = 0; !error && i < twr_comm_peers(comm); i++) {
		struct twr_failure failure = {
			.reason =
				twr_reason(TWR_CAUSE_DISAGREED, rank, twr_peer_rank(rank, i), call),
			.call = call,
			.peer_call = watch.seen[i] & TWR_CALL_MASK,
		};

		if (failure.peer_call != call)
			error = twr_comm_fail(comm, &failure);
	}
	return error;
}

int twr_watch_blame(struct twr_comm *comm, uint64_t call, int error)
{
	for (unsigned int i = 0; i < twr_comm_peers(comm); i++) {
		uint32_t status = status_of(comm, i);

		if (TWR_STATUS_ENDED(status))
			return blame(comm, call, TWR_CAUSE_LOST, i, status);
	}
	return twr_comm_fail_locally(comm, error);
}
