// SPDX-License-Identifier: MIT
/*
 * A rail's send queue. Chains finish in order, whoever carries them out. A small one is copied
 * within its post. A large one goes to the rail's copier. Where there are cores for only one,
 * the first rail's waits for a poll, so that the other share of its put reaches that copier first.
 */
#include "lib/wait.h"
#include "local.h"

/* A striped put's share is at least about this, and outlasts the hand-over to another core. */
#define LARGE_BYTES 3968U

/* The gate is shut, or we halted. Nothing failed: news of the channel's end is on its way. */
#define STOPPED_QUIETLY (-ESHUTDOWN)

static int resolve(const struct twr_link *link, const struct twr_wr *wr, struct twr_step *step)
{
	*step = (struct twr_step){
		.from = wr->op == TWR_WR_WRITE ? twr_pointer_to(wr->address) : wr->bytes,
		.length = wr->length,
		.op = wr->op,
	};
	if (wr->op == TWR_WR_SEND_INLINE || !wr->length)
		return 0;
	for (unsigned int index = 0; index < link->window_end; index++) {
		const struct twr_window *window = &link->windows[index];
		uint64_t offset = wr->remote - window->address;

		if (window->key != wr->rkey)
			continue;
		if (offset > window->length || wr->length > window->length - offset)
			break;
		step->to = window->base + offset;
		step->foreign = window->foreign;
		step->window = index;
		step->ticket = window->ticket;
		return 0;
	}
	return -EACCES;
}

/* A signal: behind everything before it, and in whole words, since it is being watched. */
static void store_inline(const struct twr_step *step)
{
	twr_release_to_device();
	if (((uintptr_t)step->to | step->length) % sizeof(uint64_t)) {
		memcpy(step->to, step->from, step->length);
		return;
	}
	for (uint32_t offset = 0; offset < step->length; offset += sizeof(uint64_t)) {
		uint64_t word;

		memcpy(&word, (const char *)step->from + offset, sizeof(word));
		__atomic_store_n((uint64_t *)(step->to + offset), word, __ATOMIC_RELEASE);
	}
}

static int write_foreign(const struct twr_link *link, const struct twr_step *step)
{
	int error;

	twr_release_to_device(); /* as in store_inline(), should this be a signal */
	error = twr_foreign_write(link, step);
	return error == -ESRCH ? STOPPED_QUIETLY : error;
}

static int write_step(const struct twr_link *link, const struct twr_step *step)
{
	const struct twr_gate *gate = link->peer_gate;

	if (!step->to)
		return 0;
	if (unlikely(__atomic_load_n(&gate->shut, __ATOMIC_SEQ_CST)))
		return STOPPED_QUIETLY;
	if (unlikely(__atomic_load_n(&gate->tickets[step->window], __ATOMIC_SEQ_CST) !=
		     step->ticket))
		return -EACCES;
	if (unlikely(step->foreign))
		return write_foreign(link, step);
	if (step->op == TWR_WR_WRITE)
		twr_copy_as_nic(step->to, step->from, step->length);
	else
		store_inline(step);
	return 0;
}

static void finish_one(struct twr_local_rail *rail)
{
	/* Pairs with finished(): the chain's source and its place in the queue are free. */
	__atomic_store_n(&rail->finished, READ_ONCE(rail->finished) + 1, __ATOMIC_RELEASE);
}

static uint32_t finished(const struct twr_local_rail *rail)
{
	return __atomic_load_n(&rail->finished, __ATOMIC_ACQUIRE);
}

/* A stopped rail passes its chains by, and reports none of them. */
static void copy(struct twr_local_rail *rail, const struct twr_step *steps, unsigned int count)
{
	struct twr_gate *gate = rail->link->peer_gate;
	uint32_t *writer = &gate->writers[rail->side].count;
	int error = READ_ONCE(rail->stopped);

	if (likely(!error)) {
		/* This and the release pair with wait_for_writers() at the peer. */
		uint32_t inside = __atomic_add_fetch(writer, 1, __ATOMIC_SEQ_CST);

		for (unsigned int i = 0; i < count && !error; i++)
			error = write_step(rail->link, &steps[i]);
		if (error || steps[count - 1].op == TWR_WR_WRITE)
			twr_release_to_device(); /* no signal has fenced the data */
		__atomic_store_n(writer, inside + 1, __ATOMIC_RELEASE);
		if (unlikely(error))
			WRITE_ONCE(rail->stopped, error);
	}
	finish_one(rail);
}

static struct twr_chain *chain_at(struct twr_local_rail *rail, uint32_t number)
{
	return &rail->queue[number % TWR_ENG_SEND_DEPTH];
}

void twr_rail_copy_next(struct twr_local_rail *rail)
{
	const struct twr_chain *chain = chain_at(rail, READ_ONCE(rail->finished));

	copy(rail, chain->steps, chain->count);
}

/* The engine chains nothing to a message, and puts data ahead of its signal. */
static bool is_message(const struct twr_step *steps)
{
	return steps[0].op == TWR_WR_SEND_INLINE;
}

static bool is_large(const struct twr_step *steps)
{
	return steps[0].length >= LARGE_BYTES;
}

static bool suits_copier(const struct twr_local_rail *rail, const struct twr_step *steps)
{
	const struct twr_local *local = rail->link->local;

	return is_large(steps) && local->copiers[rail->side].running &&
	       rail->link->channel.first != rail->link->channel.last &&
	       twr_host_has_cores(&local->host, TWR_THREADS_WITH_COPIER(rail->side));
}

/* Starts what can be started. One large copy at most, so that doorbells are seen between them. */
static void advance(struct twr_local_rail *rail, bool may_copy_large)
{
	struct twr_local *local = rail->link->local;

	for (; rail->started != rail->posted; rail->started++) {
		const struct twr_step *steps = chain_at(rail, rail->started)->steps;
		bool busy = finished(rail) != rail->started;

		if (busy && (!rail->with_copier || is_message(steps)))
			return;
		if (busy || suits_copier(rail, steps)) {
			if (!twr_copier_give(&local->copiers[rail->side], rail,
					     chain_at(rail, rail->started)))
				return;
			rail->with_copier = true;
			continue;
		}
		rail->with_copier = false;
		if (is_message(steps)) {
			twr_service_kick(local);
			continue;
		}
		if (is_large(steps) && !may_copy_large)
			return;
		may_copy_large &= !is_large(steps);
		twr_rail_copy_next(rail);
	}
}

static void enqueue(struct twr_local_rail *rail, const struct twr_step *steps, unsigned int count)
{
	struct twr_chain *chain = chain_at(rail, rail->posted++);

	chain->count = count;
	for (unsigned int i = 0; i < count; i++) {
		chain->steps[i] = steps[i];
		if (steps[i].op != TWR_WR_WRITE && steps[i].length)
			chain->steps[i].from =
				memcpy(chain->bytes[i], steps[i].from, steps[i].length);
	}
}

static struct twr_local_rail *local_rail(const struct twr_eng_rail *rail)
{
	return &twr_link_of(rail->channel)->rails[rail->half];
}

int twr_rail_post(struct twr_eng_rail *engine_rail, const struct twr_wr *chain, unsigned int count)
{
	struct twr_local_rail *rail = local_rail(engine_rail);
	struct twr_step steps[TWR_ENG_CHAIN];

	if (unlikely(!count || count > TWR_ENG_CHAIN))
		return -EINVAL;
	for (unsigned int i = 0; i < count; i++)
		if (unlikely(resolve(rail->link, &chain[i], &steps[i])))
			return -EACCES;

	if (finished(rail) == rail->posted && !is_message(steps) && !is_large(steps)) {
		rail->started = ++rail->posted;
		copy(rail, steps, count);
		return 0;
	}
	enqueue(rail, steps, count);
	advance(rail, false);
	return 0;
}

int twr_rail_poll(struct twr_eng_rail *engine_rail)
{
	struct twr_local_rail *rail = local_rail(engine_rail);
	uint32_t count;
	int stopped;

	advance(rail, true);
	count = finished(rail) - rail->reaped;
	stopped = READ_ONCE(rail->stopped);
	if (unlikely(stopped))
		return stopped == STOPPED_QUIETLY ? 0 : stopped;
	if (count > TWR_ENG_POLL_BATCH)
		count = TWR_ENG_POLL_BATCH;
	rail->reaped += count;
	return (int)count;
}

/* A goodbye must not follow data that was passed by. */
const struct twr_step *twr_rail_message(const struct twr_local_rail *rail)
{
	uint32_t next = finished(rail);

	if (rail->with_copier || next == rail->started || READ_ONCE(rail->stopped))
		return NULL;
	return rail->queue[next % TWR_ENG_SEND_DEPTH].steps;
}

void twr_rail_message_sent(struct twr_local_rail *rail)
{
	finish_one(rail);
}

void twr_rails_settle(struct twr_link *link)
{
	struct twr_backoff backoff = { .timeout_ms = -1 };

	for (unsigned int side = 0; side < TWR_CHANNEL_RAILS; side++) {
		const struct twr_local_rail *rail = &link->rails[side];

		while (rail->with_copier && finished(rail) != rail->started)
			twr_backoff_pause(&backoff);
	}
}

void twr_rails_halt(struct twr_link *link)
{
	for (unsigned int side = 0; side < TWR_CHANNEL_RAILS; side++)
		WRITE_ONCE(link->rails[side].stopped, STOPPED_QUIETLY);
	twr_rails_settle(link);
}
