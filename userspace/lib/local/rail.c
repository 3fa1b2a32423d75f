// SPDX-License-Identifier: MIT
/*
 * A rail's send queue. A post hands its data to the copiers at once, and chains then finish in
 * order, in polls. A signal is written as its chain finishes, unless one copier has all the data
 * that it stands for. Then that copier writes it, perhaps ahead of earlier puts' signals.
 *
 * On a shaped wire a chain starts only once it would have landed. Holding back just its signal would
 * not do, since NCCL's LL readers poll the data itself.
 */
#include "base/wait.h"
#include "local.h"

static int resolve(const struct twr_link *link, const struct twr_wr *wr,
		   struct twr_local_step *step)
{
	*step = (struct twr_local_step){
		.from = wr->op == TWR_WR_WRITE ? twr_pointer_to(wr->address) : wr->bytes,
		.length = wr->length,
		.op = wr->op,
	};
	if (wr->op == TWR_WR_SEND_INLINE || !wr->length)
		return 0;
	for (unsigned int index = 0; index < link->window_end; index++) {
		const struct twr_local_window *window = &link->windows[index];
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

static struct twr_chain *chain_at(struct twr_local_rail *rail, uint32_t number)
{
	return &rail->queue[number % TWR_ENG_SEND_DEPTH];
}

static bool is_message(const struct twr_chain *chain)
{
	return chain->last.op == TWR_WR_SEND_INLINE;
}

static void note_started(struct twr_local *local)
{
	if (!local->unfinished++)
		local->busy_since_ns = twr_monotonic_ns();
}

static void note_finished(struct twr_local *local)
{
	if (!--local->unfinished)
		WRITE_ONCE(local->busy_ns,
			   local->busy_ns + twr_monotonic_ns() - local->busy_since_ns);
}

static void write_signal(struct twr_local_rail *rail, const struct twr_local_step *signal)
{
	twr_gate_enter(rail->gate, 0);
	twr_step_write(rail, signal);
	twr_gate_leave(rail->gate, 0);
}

static void start_next(struct twr_local_rail *rail, const struct twr_local_step *data)
{
	struct twr_chain *chain = chain_at(rail, rail->started++);

	rail->unsignalled += chain->unsignalled;
	if (chain->has_data)
		twr_copiers_give(rail, chain, data);
}

static void start_due(struct twr_local_rail *rail, uint64_t now_ns)
{
	while (rail->started != rail->posted && chain_at(rail, rail->started)->due_ns <= now_ns)
		start_next(rail, &chain_at(rail, rail->started)->held);
}

/* A process is one rank, whose domains share a wire, unless its peers are its own threads. */
static uint64_t *wire_of(struct twr_link *link)
{
	static uint64_t process_free_ns;

	return link->same_process ? &link->local->wire_free_ns : &process_free_ns;
}

/* Messages and liveness writes only keep their place: the poller does not stay up for them all. */
static void hold(struct twr_link *link, struct twr_chain *chain, const struct twr_local_step *data)
{
	chain->held = *data;
	chain->due_ns = 0;
	if (data->to || chain->last.to)
		chain->due_ns = twr_pace_book(link->local->pace, wire_of(link), twr_monotonic_ns(),
					      data->length);
}

/* Finishes what can be finished. A message is left at the head, for the service thread. */
static void advance(struct twr_local_rail *rail)
{
	struct twr_local *local = rail->link->local;

	if (unlikely(rail->started != rail->posted))
		start_due(rail, twr_monotonic_ns());
	for (; rail->finished != rail->started; rail->finished++) {
		struct twr_chain *chain = chain_at(rail, rail->finished);

		if (!twr_copiers_done(local, chain))
			return;
		if (is_message(chain) && !READ_ONCE(rail->stopped)) {
			if (!chain->announced)
				twr_service_kick(local);
			chain->announced = true;
			return;
		}
		if (chain->last.to && !READ_ONCE(rail->stopped))
			write_signal(rail, &chain->last);
		rail->unsignalled -= chain->unsignalled;
		if (chain->has_data)
			note_finished(local);
	}
}

static struct twr_local_rail *local_rail(const struct twr_eng_rail *rail)
{
	return &twr_link_of(rail->channel)->rails[rail->half];
}

/* The engine chains nothing to a message, and puts data ahead of its signal. */
int twr_rail_post(struct twr_eng_rail *engine_rail, const struct twr_wr *wrs, unsigned int count)
{
	struct twr_local_rail *rail = local_rail(engine_rail);
	struct twr_chain *chain = chain_at(rail, rail->posted);
	struct twr_local_step data = { 0 };

	if (unlikely(!count || count > TWR_ENG_CHAIN))
		return -EINVAL;
	chain->last = data;
	for (unsigned int i = 0; i < count; i++)
		if (unlikely(resolve(rail->link, &wrs[i],
				     wrs[i].op == TWR_WR_WRITE ? &data : &chain->last)))
			return -EACCES;
	chain->copiers = 0;
	chain->announced = false;
	chain->has_data = data.to;
	chain->unsignalled = data.to && !chain->last.to;
	if (chain->last.length)
		chain->last.from = memcpy(chain->bytes, chain->last.from, chain->last.length);
	if (unlikely(rail->link->local->pace.mbit_s))
		hold(rail->link, chain, &data);
	else
		start_next(rail, &data);
	rail->posted++;
	if (chain->has_data)
		note_started(rail->link->local);
	else
		advance(rail);
	return 0;
}

int twr_rail_poll(struct twr_eng_rail *engine_rail)
{
	struct twr_local_rail *rail = local_rail(engine_rail);
	uint32_t count;
	int stopped;

	advance(rail);
	count = rail->finished - rail->reaped;
	stopped = READ_ONCE(rail->stopped);
	if (unlikely(stopped))
		return stopped == TWR_STOPPED_QUIETLY ? 0 : stopped;
	if (count > TWR_ENG_POLL_BATCH)
		count = TWR_ENG_POLL_BATCH;
	rail->reaped += count;
	return (int)count;
}

/* A goodbye must not follow data that was passed by. */
const struct twr_local_step *twr_rail_message(const struct twr_local_rail *rail)
{
	const struct twr_chain *chain = &rail->queue[rail->finished % TWR_ENG_SEND_DEPTH];

	if (rail->finished == rail->started || !is_message(chain) || READ_ONCE(rail->stopped))
		return NULL;
	return &chain->last;
}

void twr_rail_message_sent(struct twr_local_rail *rail)
{
	rail->finished++;
	advance(rail);
}

void twr_rails_settle(struct twr_link *link)
{
	struct twr_backoff backoff = { .timeout_ms = -1 };

	for (unsigned int side = 0; side < TWR_CHANNEL_RAILS; side++) {
		struct twr_local_rail *rail = &link->rails[side];

		start_due(rail, UINT64_MAX);
		for (uint32_t number = rail->finished; number != rail->posted; number++)
			while (!twr_copiers_done(link->local, chain_at(rail, number)))
				twr_backoff_pause(&backoff);
		advance(rail);
	}
}

void twr_rails_halt(struct twr_link *link)
{
	for (unsigned int side = 0; side < TWR_CHANNEL_RAILS; side++)
		WRITE_ONCE(link->rails[side].stopped, TWR_STOPPED_QUIETLY);
	twr_rails_settle(link);
}
