// SPDX-License-Identifier: MIT
#include "watch.h"

#include <time.h>

/* How long to wait for one peer before looking at the others again. */
#define GLANCE_MS 20

static int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static const struct twr_signal *signal_of(const struct twr_comm *comm,
					  const struct twr_watch *watch, unsigned int index)
{
	const struct twr_signal *row = (void *)((char *)comm->receive.address + watch->row);

	return &row[twr_peer_rank(comm->wire.rank, index)];
}

/* The acquire pairs with the engine's writing the status after all that the peer finished. */
static uint32_t status_of(const struct twr_comm *comm, unsigned int index)
{
	struct twr_ring_view ring;

	twr_ring_query(comm->ring, &ring, NULL);
	return __atomic_load_n(&ring.status[comm->wire.status_indexes[index]], __ATOMIC_ACQUIRE);
}

static bool has_arrived(const struct twr_comm *comm, struct twr_watch *watch, unsigned int index)
{
	const struct twr_signal *signal = signal_of(comm, watch, index);
	uint64_t seen = __atomic_load_n(&signal->word[0], __ATOMIC_RELAXED);

	watch->seen[index] = seen;
	/* The library checks the other words, and has the barrier that a NIC's writes need. */
	return !((seen ^ watch->value) & watch->mask) &&
	       seen == __atomic_load_n(&signal->word[1], __ATOMIC_RELAXED) &&
	       !twr_signal_wait(comm->channels[index], signal, seen, 0);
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
	int64_t deadline = 0;

	for (;;) {
		unsigned int first;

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
		first = __builtin_ctz(awaited);
		if (!deadline)
			deadline = now_ms() + comm->timeout_ms;
		else if (now_ms() > deadline)
			return blame(comm, watch->call, TWR_CAUSE_LATE, first, comm->timeout_ms);
		twr_signal_wait(comm->channels[first], signal_of(comm, watch, first), watch->value,
				GLANCE_MS);
	}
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

		if (TWR_STATUS_STATE(status) == TWR_CHANNEL_FAILED)
			return blame(comm, call, TWR_CAUSE_LOST, i, status);
	}
	return twr_comm_fail_locally(comm, error);
}
