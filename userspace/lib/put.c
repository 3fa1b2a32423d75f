// SPDX-License-Identifier: MIT
/* The producer's side of a ring. Nothing here locks or calls the backend unless it must fail. */
#include "base/error.h"
#include "base/wait.h"
#include "domain.h"
#include "fault.h"

/* A close gives up on a doorbell that finishes nothing for this long, unless it is healing. */
#define DRAIN_STALL_MS 30000

static uint64_t live_channels(const struct twr_ring *ring)
{
	/* Pairs with the releases in twr_ring_attach() and twr_ring_detach(). */
	return __atomic_load_n(&ring->live, __ATOMIC_ACQUIRE);
}

int twr_ring_check(struct twr_ring *ring)
{
	if (likely(!READ_ONCE(ring->view.header->fault)))
		return 0;
	twr_acquire_from_device(); /* the engine wrote the doorbell and the request first */
	return twr_fail_ring(ring->view.header);
}

static inline int check_doorbell(struct twr_ring *ring, unsigned int doorbell, const char *function)
{
	if (unlikely(!ring))
		return twr_fail_null(function);
	if (twr_domain_inherited(ring->domain))
		return twr_domain_fail(-EPERM, "use the ring");
	if (unlikely(doorbell >= ring->view.doorbell_count))
		return twr_fail(-EINVAL, "a ring of %u doorbells has no doorbell %u",
				ring->view.doorbell_count, doorbell);
	return 0;
}

/* The error of the channel at @index, which has ended. Another thread may be closing it. */
static __attribute__((cold)) int fail_ended(struct twr_ring *ring, unsigned int index, bool flush)
{
	struct twr_channel *channel;
	int error;

	pthread_mutex_lock(&ring->domain->lock);
	channel = ring->channels[index];
	if (channel)
		channel->loss_reported |= flush;
	error = channel ? twr_channel_check(channel) : 0;
	pthread_mutex_unlock(&ring->domain->lock);
	return error ? error : twr_fail(-EPIPE, "the channel has ended, and has been closed");
}

/* TWR_RING_CHANNELS for a handle that is not the ring's; the engine is the judge of that. */
static inline unsigned int find_channel(const struct twr_ring *ring, uint64_t live, uint32_t handle)
{
	for (; live; live &= live - 1) {
		unsigned int index = __builtin_ctzll(live);

		if (READ_ONCE(ring->handles[index]) == handle)
			return index;
	}
	return TWR_RING_CHANNELS;
}

/* Adds the channels of @requests to @used. Fails if one has ended. */
static inline int collect_channels(struct twr_ring *ring, const struct twr_request *requests,
				   unsigned int count, uint64_t *used)
{
	uint64_t live = live_channels(ring);

	for (unsigned int i = 0; i < count; i++) {
		unsigned int index = find_channel(ring, live, requests[i].channel);

		if (unlikely(index == TWR_RING_CHANNELS || requests[i].op != TWR_OP_PUT))
			continue;
		if (unlikely(TWR_STATUS_ENDED(READ_ONCE(ring->view.status[index]))))
			return fail_ended(ring, index, false);
		*used |= 1ULL << index;
	}
	return 0;
}

static inline uint32_t read_done(struct twr_ring *ring, unsigned int doorbell)
{
	uint32_t done = READ_ONCE(ring->view.done[doorbell]);

	twr_acquire_from_device(); /* before slots are reused, and status words read */
	return done;
}

/* Reads the doorbell. If a GPU or a plain store has moved it, any channel may have been used. */
static inline uint32_t catch_up(struct twr_ring *ring, unsigned int doorbell)
{
	struct twr_producer *producer = &ring->producers[doorbell];
	uint32_t rung = READ_ONCE(ring->view.doorbells[doorbell]);

	if (unlikely(rung != producer->rung)) {
		__atomic_fetch_or(&producer->unflushed, live_channels(ring), __ATOMIC_RELAXED);
		WRITE_ONCE(producer->rung, rung);
		producer->done = read_done(ring, doorbell);
	}
	return rung;
}

static inline int find_room(struct twr_ring *ring, unsigned int doorbell, uint32_t rung,
			    unsigned int count)
{
	struct twr_producer *producer = &ring->producers[doorbell];
	uint32_t depth = ring->view.depth;

	if (unlikely(count > depth))
		return twr_fail(-EINVAL, "%u requests can never fit in a queue of depth %u", count,
				depth);
	if (likely(rung - producer->done <= depth - count))
		return 0;
	producer->done = read_done(ring, doorbell);
	if (rung - producer->done <= depth - count)
		return 0;
	return twr_fail(-EAGAIN, "the doorbell's queue is full; wait with twr_ring_flush()");
}

static inline int wake_poller(struct twr_ring *ring)
{
	int error;

	twr_fence_after_ring();
	if (likely(!(READ_ONCE(ring->view.header->flags) & TWR_RING_ASLEEP)))
		return 0;
	error = twr_domain_call(ring->domain, TWR_IOC_WAKE, NULL);
	return error ? twr_domain_fail(error, "wake the poller") : 0;
}

int twr_put(struct twr_ring *ring, unsigned int doorbell, const struct twr_request *requests,
	    unsigned int count)
{
	struct twr_producer *producer;
	struct twr_request *queue;
	uint64_t used = 0;
	uint32_t rung;
	int error = check_doorbell(ring, doorbell, __func__);

	if (unlikely(error))
		return error;
	if (unlikely(!requests && count))
		return twr_fail_null(__func__);
	rung = catch_up(ring, doorbell);
	error = twr_ring_check(ring);
	if (likely(!error))
		error = collect_channels(ring, requests, count, &used);
	if (likely(!error))
		error = find_room(ring, doorbell, rung, count);
	if (unlikely(error))
		return error;

	producer = &ring->producers[doorbell];
	if (used & ~READ_ONCE(producer->unflushed))
		__atomic_fetch_or(&producer->unflushed, used, __ATOMIC_RELAXED);
	queue = &ring->view.requests[(size_t)doorbell * ring->view.depth];
	for (unsigned int i = 0; i < count; i++)
		queue[rung++ & (ring->view.depth - 1)] = requests[i];
	WRITE_ONCE(producer->rung, rung);

	twr_release_to_device();
	WRITE_ONCE(ring->view.doorbells[doorbell], rung);
	return wake_poller(ring);
}

/* A dropped request counts as done, so only the status words can tell that nothing was lost. */
static int check_losses(struct twr_ring *ring, struct twr_producer *producer)
{
	uint64_t unflushed = READ_ONCE(producer->unflushed) & live_channels(ring);

	for (; unflushed; unflushed &= unflushed - 1) {
		unsigned int index = __builtin_ctzll(unflushed);

		if (TWR_STATUS_STATE(READ_ONCE(ring->view.status[index])) == TWR_CHANNEL_FAILED)
			return fail_ended(ring, index, true);
	}
	twr_acquire_from_device(); /* pairs with twr_ring_detach(), which sets @lost first */
	if (likely(!READ_ONCE(producer->lost)))
		return 0;
	WRITE_ONCE(producer->lost, false);
	return twr_fail(-EPIPE, "puts may be lost: their channel failed, and has been closed");
}

int twr_ring_flush(struct twr_ring *ring, unsigned int doorbell, unsigned int pending,
		   int timeout_ms)
{
	struct twr_backoff backoff = { .timeout_ms = timeout_ms };
	struct twr_producer *producer;
	uint32_t rung;
	int error = check_doorbell(ring, doorbell, __func__);

	if (error)
		return error;
	producer = &ring->producers[doorbell];
	do {
		/* In this order, so that a GPU which is still ringing cannot put done ahead. */
		uint32_t done = read_done(ring, doorbell);

		rung = catch_up(ring, doorbell);
		producer->done = done;
		error = twr_ring_check(ring);
		if (error)
			return error;
		if (rung - done > pending)
			continue;
		error = check_losses(ring, producer);
		if (!error && rung == done)
			WRITE_ONCE(producer->unflushed, 0);
		return error;
	} while (twr_backoff_pause(&backoff));

	return twr_fail(-ETIMEDOUT, "%u requests of doorbell %u are not done after %d ms",
			rung - producer->done, doorbell, timeout_ms);
}

uint64_t twr_ring_unflushed(const struct twr_ring *ring, unsigned int doorbell)
{
	const struct twr_producer *producer = &ring->producers[doorbell];

	if (READ_ONCE(ring->view.doorbells[doorbell]) != READ_ONCE(producer->rung))
		return live_channels(ring);
	return READ_ONCE(producer->unflushed);
}

static void drain_doorbell(struct twr_channel *channel, unsigned int doorbell)
{
	struct twr_ring *ring = channel->ring;
	struct twr_backoff backoff = { .timeout_ms = DRAIN_STALL_MS };
	uint32_t rung = READ_ONCE(ring->view.doorbells[doorbell]);
	uint32_t done = read_done(ring, doorbell);

	while ((int32_t)(rung - done) > 0 && !TWR_STATUS_ENDED(twr_channel_status(channel))) {
		bool stalled = !twr_backoff_pause(&backoff);
		uint32_t before = done;

		if (stalled && (twr_unless_interrupted(0) || !twr_channel_is_healing(channel)))
			return;
		done = read_done(ring, doorbell);
		if (stalled || done != before)
			backoff = (struct twr_backoff){ .timeout_ms = DRAIN_STALL_MS };
	}
}

void twr_ring_drain(struct twr_channel *channel)
{
	struct twr_ring *ring = channel->ring;

	if (wake_poller(ring))
		return;
	for (unsigned int i = 0; i < ring->view.doorbell_count; i++)
		if (twr_ring_unflushed(ring, i) & 1ULL << channel->status_index)
			drain_doorbell(channel, i);
}
