// SPDX-License-Identifier: MIT
/*
 * The NIC's DMA engines: threads on the cores that are spare, which share every large
 * copy while the poller goes on serving doorbells. The poller keeps the rest for its next poll.
 *
 * A small copy is all waiting: for the source, which a GPU or another core wrote, and for the
 * stores to drain. So a copier takes its jobs in batches, and waits for each of the two once.
 */
#include <sched.h>
#include <sys/param.h>

#include "base/wait.h"
#include "local.h"

/* As long as the poller stays up, if no other thread wants the core. */
#define ALONE_SPIN_NS TWR_NS_PER_S
/* A thread that wakes on a spinner's core, as NCCL's proxy does, waits there at every step. */
#define SPIN_NS (200 * TWR_NS_PER_US)
#define SPINS_PER_YIELD 2048U
/* Less than this is done before another core would have heard of it. */
#define THREAD_BYTES 2048U
/* The same where a CPU rings, and so has the data in its cache, as NCCL's proxy does. */
#define CPU_THREAD_BYTES 32768U
/* Nor is a part worth less, as the poller must then wait for all parts, and signal itself. */
#define PART_BYTES 4096U
/* The poller copies so much sooner than a copier wakes. */
#define WAKING_BYTES 65536U
/* A batch ends once it has so much, so that its first job's signal is not long held up. */
#define BATCH_BYTES 16384U
#define BATCH_JOBS 16U

static struct twr_copy_job *job_at(struct twr_copier *copier, uint32_t number)
{
	return &copier->jobs[number % TWR_COPIER_JOBS];
}

/* Pairs with the release in give(). */
static bool is_ready(struct twr_copier *copier, uint32_t number)
{
	return __atomic_load_n(&job_at(copier, number)->ready, __ATOMIC_ACQUIRE) == number + 1;
}

/* Whether job @number is the batch's first at its gate. */
static bool opens_gate(struct twr_copier *copier, uint32_t number)
{
	uint32_t first = copier->done;

	while (job_at(copier, first)->rail->gate != job_at(copier, number)->rail->gate)
		first++;
	return first == number;
}

static void write_signal(const struct twr_copy_job *job)
{
	const uint64_t words[TWR_CHANNEL_RAILS] = { job->value, job->value };
	struct twr_local_step signal = job->data;

	signal.op = TWR_WR_WRITE_INLINE;
	signal.to = job->signal;
	signal.from = words;
	signal.length = job->signal_length;
	if (signal.length)
		twr_step_write(job->rail, &signal);
}

static void run_batch(struct twr_copier *copier)
{
	uint32_t start = copier->done, end = start, bytes = 0;

	for (; end - start < BATCH_JOBS && bytes < BATCH_BYTES && is_ready(copier, end); end++) {
		const struct twr_copy_job *job = job_at(copier, end);

		if (opens_gate(copier, end))
			twr_gate_enter(job->rail->gate, copier->index);
		if (copier->index)
			twr_step_prefetch(&job->data);
		bytes += job->data.length;
	}
	for (uint32_t number = start; number != end; number++) {
		const struct twr_copy_job *job = job_at(copier, number);

		twr_step_write(job->rail, &job->data);
	}
	twr_release_to_device(); /* the data, before any signal */
	for (uint32_t number = start; number != end; number++)
		write_signal(job_at(copier, number));
	twr_release_to_device(); /* all of it, before the gates are left */
	for (uint32_t number = start; number != end; number++)
		if (opens_gate(copier, number))
			twr_gate_leave(job_at(copier, number)->rail->gate, copier->index);
	/* Pairs with has_done(). */
	__atomic_store_n(&copier->done, end, __ATOMIC_RELEASE);
}

/* False once the copier is to stop. */
static bool await_job(struct twr_copier *copier)
{
	uint64_t idle_since = 0;
	uint32_t next = copier->done;

	for (unsigned int spins = 1; !is_ready(copier, next); spins++) {
		twr_cpu_relax();
		if (spins % SPINS_PER_YIELD)
			continue;
		if (READ_ONCE(copier->stopping))
			return false;
		if (!idle_since)
			idle_since = twr_monotonic_ns();
		if (twr_monotonic_ns() - idle_since < copier->spin_ns) {
			sched_yield();
			continue;
		}
		WRITE_ONCE(copier->drowsy, true);
		twr_alarm_sleep(&copier->alarm, UINT64_MAX);
		WRITE_ONCE(copier->drowsy, false);
		idle_since = 0;
	}
	return true;
}

static void *run_copier(void *argument)
{
	while (await_job(argument))
		run_batch(argument);
	return NULL;
}

/* Whether it has done @count jobs. Their data has then landed, and their places are free. */
static bool has_done(struct twr_copier *copier, uint32_t count)
{
	if (copier->given - copier->done_seen <= copier->given - count)
		return true;
	if (!copier->index)
		run_batch(copier);
	copier->done_seen = __atomic_load_n(&copier->done, __ATOMIC_ACQUIRE);
	return copier->given - copier->done_seen <= copier->given - count;
}

static bool has_room(struct twr_copier *copier)
{
	return has_done(copier, copier->given + 1 - TWR_COPIER_JOBS);
}

/* Whether a job with all of @data can hold the chain's signal, and need wait for no other. */
static bool can_signal(const struct twr_local_rail *rail, const struct twr_chain *chain,
		       const struct twr_local_step *data)
{
	const struct twr_local_step *signal = &chain->last;
	const size_t word = sizeof(uint64_t);

	return signal->to && !rail->unsignalled && signal->window == data->window &&
	       (signal->length == word ||
		(signal->length == 2 * word && !memcmp(chain->bytes, chain->bytes + word, word)));
}

static void give(struct twr_local_rail *rail, struct twr_chain *chain, unsigned int index,
		 const struct twr_local_step *step, bool whole)
{
	struct twr_copier *copiers = rail->link->local->copiers, *copier = &copiers[index];
	struct twr_copy_job *job;

	/* The first stands in for one that sleeps, and always has room for the asking. */
	if (unlikely(READ_ONCE(copier->drowsy)) && step->length <= WAKING_BYTES) {
		twr_alarm_wake(&copier->alarm);
		copier = copiers;
	}
	while (!has_room(copier))
		copier = copiers;
	job = job_at(copier, copier->given);
	job->data = *step;
	job->rail = rail;
	job->signal_length = 0;
	if (whole && can_signal(rail, chain, step)) {
		job->signal = chain->last.to;
		job->signal_length = chain->last.length;
		memcpy(&job->value, chain->bytes, sizeof(job->value));
		chain->last.to = NULL;
	}
	__atomic_store_n(&job->ready, ++copier->given, __ATOMIC_RELEASE);
	chain->copiers |= 1U << copier->index;
	chain->until[copier->index] = copier->given;
	if (!copier->index)
		twr_step_prefetch(step);
}

static unsigned int usable_threads(const struct twr_local *local)
{
	int spare = twr_host_spare_cores(&local->host, local->other_processes);

	return MIN((unsigned int)MAX(spare, 0), local->threads);
}

/* The poller has just read tagged data, and so is the quickest to copy it, unless more has been rung. */
static bool suits_poller(const struct twr_eng_ring *ring, const struct twr_local_step *data)
{
	uint32_t waiting = 0;

	if (!ring->checked)
		return data->length < (ring->gpu ? THREAD_BYTES : CPU_THREAD_BYTES);
	for (uint32_t i = 0; i < ring->doorbell_count; i++)
		waiting += READ_ONCE(ring->doorbells[i]) - ring->posted[i];
	return data->length < THREAD_BYTES || waiting <= 1;
}

/* Copies that overlap their source must stay whole. */
static unsigned int count_parts(const struct twr_local_step *data, unsigned int threads)
{
	uintptr_t gap = (uintptr_t)data->to - (uintptr_t)data->from;

	if (!data->foreign && (gap < data->length || -gap < data->length))
		return 1;
	return MAX(MIN(data->length / PART_BYTES, threads), 1U);
}

void twr_copiers_give(struct twr_local_rail *rail, struct twr_chain *chain,
		      const struct twr_local_step *data)
{
	struct twr_local *local = rail->link->local;
	unsigned int threads =
		suits_poller(rail->link->channel.ring, data) ? 0 : usable_threads(local);
	struct twr_local_step part = *data;
	uint32_t left = data->length;

	if (!threads) {
		give(rail, chain, 0, data, true);
		return;
	}
	for (unsigned int parts = count_parts(data, threads); parts; parts--) {
		/* Cuts fall on the destination's lines, which readers may poll whole. */
		uintptr_t end = roundup((uintptr_t)part.to + left / parts, TWR_RING_ALIGN);

		part.length = MIN(end - (uintptr_t)part.to, left);
		local->last_thread = local->last_thread >= threads ? 1 : local->last_thread + 1;
		give(rail, chain, local->last_thread, &part, part.length == data->length);
		part.to += part.length;
		part.from = (const char *)part.from + part.length;
		left -= part.length;
	}
}

/* This is called until it says yes, so a copier that was just falling asleep is woken too. */
bool twr_copiers_done(struct twr_local *local, struct twr_chain *chain)
{
	for (unsigned int left = chain->copiers; left; left &= left - 1) {
		struct twr_copier *copier = &local->copiers[__builtin_ctz(left)];

		if (unlikely(READ_ONCE(copier->drowsy)))
			twr_alarm_wake(&copier->alarm);
		if (has_done(copier, chain->until[copier->index]))
			chain->copiers &= ~(1U << copier->index);
	}
	return !chain->copiers;
}

/*
 * A copier that loses its core holds a put up for milliseconds, and a program has threads that we
 * cannot count, such as those of another copy of this library. So a rank usually gets just two.
 */
int twr_copiers_start(struct twr_local *local, bool alone)
{
	int most = alone ? TWR_COPIERS - 1 : TWR_CHANNEL_RAILS;
	int spare = MIN(twr_host_spare_cores(&local->host, 0), most);

	for (int index = 1; index <= spare; index++) {
		struct twr_copier *copier = &local->copiers[index];
		int error;

		copier->index = index;
		copier->spin_ns = alone ? ALONE_SPIN_NS : SPIN_NS;
		error = twr_thread_start(&copier->thread, "twr-copier", run_copier, copier);
		if (error)
			return error;
		local->threads++;
	}
	return 0;
}

void twr_copiers_stop(struct twr_local *local)
{
	for (; local->threads; local->threads--) {
		struct twr_copier *copier = &local->copiers[local->threads];

		WRITE_ONCE(copier->stopping, true);
		twr_alarm_wake(&copier->alarm);
		pthread_join(copier->thread, NULL);
	}
}
