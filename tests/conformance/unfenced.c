// SPDX-License-Identifier: MIT
/* Unfenced rings, which the library makes only for its own collectives. */
#include "unfenced.h"

#include <sched.h>

#include "cases.h"
#include "lib/domain.h"

#define SHALLOW 4 /* so that a request's place is soon used again */
#define RUN 8 /* steps of one length, of which the first two prime the slots */
#define REQUEST_WORDS (sizeof(struct twr_request) / sizeof(uint64_t))
#define STRIDE 7919 /* a prime beyond any count of words, so its multiples visit them all */
#define STOP 2U /* in a put's first word */

static const size_t lengths[] = { 64, 2560, 10752, 512, 40 * KIB };

struct path unfenced_connect(struct end *end)
{
	uint8_t secret[TWR_SECRET_SIZE];
	struct path path = { 0 };

	next_secret(end, secret);
	OK(twr_ring_make(end->domain, &path.ring, 1, SHALLOW, TWR_RING_UNFENCED));
	CHECK(path.ring->unfenced);
	OK(twr_ring_query(path.ring, &path.view, NULL));
	OK(twr_channel_open(path.ring, &path.channel, end->peer, secret, NULL));
	path.handle = path_info(&path).handle;
	path_connect(end, &path);
	return path;
}

static uint64_t tag_of(uint32_t step)
{
	return step / 2 % 2;
}

static uint64_t word_of(int side, uint32_t step, size_t index)
{
	uint64_t seed = (uint64_t)step << 32 | index << 1 | side;

	return next_random(&seed) << 2 | tag_of(step);
}

/* The doorbell goes first, and the rest in a scattered order, with time for the engine to look. */
static void put_unfenced(struct end *end, const struct path *path, uint32_t step,
			 struct twr_request request, uint64_t stop)
{
	uint64_t *source = (uint64_t *)(end->outbox.bytes + request.src_offset);
	uint64_t *place = (uint64_t *)&path->view.requests[step % SHALLOW], words[REQUEST_WORDS];
	size_t count = request.flags ? request.length / sizeof(uint64_t) : 0;
	size_t all = count + REQUEST_WORDS;

	memcpy(words, &request, sizeof(words));
	__atomic_store_n(path->view.doorbells, step + 1, __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&path->view.header->flags, __ATOMIC_SEQ_CST) & TWR_RING_ASLEEP)
		OK(twr_domain_call(end->domain, TWR_IOC_WAKE, NULL));
	for (size_t i = 0; i < all; i++) {
		size_t index = (step + i) * STRIDE % all;

		if (i == all / 2 || i == all - 1)
			sched_yield();
		if (index < count)
			__atomic_store_n(&source[index],
					 word_of(end->side, step, index) | (index ? 0 : stop),
					 __ATOMIC_RELAXED);
		else
			__atomic_store_n(&place[index - count], ~words[index - count],
					 __ATOMIC_RELAXED);
	}
}

static void put_fenced(struct end *end, const struct path *path, uint32_t step,
		       struct twr_request request, uint64_t stop)
{
	uint64_t *source = (uint64_t *)(end->outbox.bytes + request.src_offset);

	for (size_t i = 0; i < request.length / sizeof(uint64_t); i++)
		source[i] = word_of(end->side, step, i) | (i ? 0 : stop);
	OK(twr_ring_flush(path->ring, 0, SHALLOW - 1, PATIENCE_MS));
	OK(twr_put(path->ring, 0, &request, 1));
}

/* The first word that is ever found there with the step's tag. */
static uint64_t await_word(const struct path *path, const uint64_t *place, uint32_t step)
{
	for (uint64_t deadline = 0;; sched_yield()) {
		uint64_t word = __atomic_load_n(place, __ATOMIC_RELAXED);

		if (word % 2 == tag_of(step))
			return word;
		OK(twr_channel_check(path->channel));
		deadline = deadline ? deadline : now_ms() + PATIENCE_MS;
		CHECK(now_ms() < deadline);
	}
}

bool unfenced_step(struct end *end, const struct path *path, uint32_t step, bool stop)
{
	size_t offset = step % 2 * TAGGED_SLOT, length = lengths[step / RUN % COUNT(lengths)];
	struct twr_request request = request_for(end, path, offset, length, step % 2, step + 1);
	const uint64_t *inbox = (uint64_t *)(end->inbox.bytes + offset);
	const struct twr_signal *signal = signal_at(end, step % 2);
	bool primed = step % RUN >= 2;

	if (primed)
		request.flags = tag_of(step) ? TWR_PUT_ODD : TWR_PUT_EVEN;
	(primed ? put_unfenced : put_fenced)(end, path, step, request, stop ? STOP : 0);
	if (!primed)
		OK(twr_signal_wait(path->channel, signal, step + 1, PATIENCE_MS));
	for (size_t i = length / sizeof(uint64_t); i--;) {
		uint64_t word = await_word(path, &inbox[i], step);

		if ((i ? word : word & ~(uint64_t)STOP) != word_of(!end->side, step, i))
			FAIL("word %zu of step %u is wrong", i, step);
		stop |= word & STOP;
	}
	OK(twr_signal_wait(path->channel, signal, step + 1, PATIENCE_MS));
	return stop;
}

static void unfenced_puts(struct end *end)
{
	struct path path = unfenced_connect(end);

	for (uint32_t step = 0; step < RUN * COUNT(lengths); step++)
		unfenced_step(end, &path, step, false);
	OK(twr_ring_flush(path.ring, 0, 0, PATIENCE_MS));
}

/* As in a step for which nothing is staged: bare signals, and puts of a word that never changes. */
static void unfenced_puts_without_tags(struct end *end)
{
	struct path path = unfenced_connect(end);

	*(uint64_t *)end->outbox.bytes = word_of(end->side, 2, 0);
	for (uint32_t step = 0; step < 4 * SHALLOW; step++) {
		size_t length = step % 2 * sizeof(uint64_t);

		put_unfenced(end, &path, step,
			     request_for(end, &path, 0, length, step % 2, step + 1), 0);
		OK(twr_signal_wait(path.channel, signal_at(end, step % 2), step + 1, PATIENCE_MS));
	}
	OK(twr_ring_flush(path.ring, 0, 0, PATIENCE_MS));
	CHECK(*(const uint64_t *)end->inbox.bytes == word_of(!end->side, 2, 0));
}

/* The outbox holds zeros, so the put never leaves. The channel can still be aborted. */
static void unfenced_put_that_never_comes(struct end *end)
{
	struct path path = unfenced_connect(end);
	struct twr_request request = request_for(end, &path, 0, TAGGED_SLOT, 0, 1);

	if (end->side) {
		REFUSED(await_end(end, &path), ECONNABORTED, NULL);
		CHECK(!signal_at(end, 0)->word[0] && !signal_at(end, 0)->word[1]);
		return;
	}
	request.flags = TWR_PUT_ODD;
	OK(twr_put(path.ring, 0, &request, 1));
	REFUSED(twr_ring_flush(path.ring, 0, 0, 50), ETIMEDOUT, NULL);
	OK(twr_channel_abort(path.channel, 1));
}

const struct test_case unfenced_cases[] = {
	{ "unfenced_puts", unfenced_puts, 2 * TAGGED_SLOT, NAMED_IN_LAB },
	{ "unfenced_puts_without_tags", unfenced_puts_without_tags, 0, NAMED_IN_LAB },
	{ "unfenced_put_that_never_comes", unfenced_put_that_never_comes, 0, NAMED_IN_LAB },
	{ 0 },
};
