// SPDX-License-Identifier: MIT
/* Fills the buffers of some calls, makes the calls, and judges every byte that they could touch. */
#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "rank.h"
#include "reference.h"

#define GUARD_BYTES 64
#define GUARD 0xa5

bool complain(const struct rank *rank, const char *format, ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	fprintf(stderr, "%s, rank %u of %u: %s\n", rank->job->scenario, rank->number,
		rank->job->ranks, text);
	return false;
}

static size_t past_guard(size_t offset)
{
	return (offset / GUARD_BYTES + 2) * GUARD_BYTES;
}

static size_t out_count(const struct rank *rank, const struct call *call)
{
	return call->gather ? call->count * rank->job->ranks : call->count;
}

void batch_add(const struct rank *rank, struct batch *batch, struct call call)
{
	size_t size = call.type == TWR_F32 ? 4 : 2, bytes = call.count * size;
	size_t out_end;

	call.start = batch->count ? batch->calls[batch->count - 1].end : 0;
	call.out = past_guard(call.start) + call.out_skew * size;
	out_end = call.out + out_count(rank, &call) * size;
	call.in = call.in_place ? call.out + (call.gather ? rank->number * bytes : 0) :
				  past_guard(out_end) + call.in_skew * size;
	call.end = past_guard(call.in_place ? out_end : call.in + bytes);
	assert(batch->count < MAX_CALLS && call.end <= ARENA_BYTES);
	batch->calls[batch->count++] = call;
}

/* Where in the pattern a call starts: never where an earlier one left data in staging. */
static size_t first_place(const struct rank *rank, unsigned int index)
{
	return ((size_t)rank->runs * MAX_CALLS + index) * 7919 % PATTERN_PERIOD;
}

static uint32_t element(const char *buffer, size_t i, unsigned int size)
{
	return size == 2 ? ((const uint16_t *)buffer)[i] : ((const uint32_t *)buffer)[i];
}

static void fill(const struct rank *rank, const struct call *call, size_t place)
{
	const struct pattern *pattern = pattern_for(call->type, rank->job->ranks);
	void *in = rank->arena + call->in;

	memset(rank->arena + call->start, GUARD, call->end - call->start);
	for (size_t i = 0; i < call->count; i++) {
		uint32_t term = pattern->terms[rank->number][(place + i) % PATTERN_PERIOD];

		if (pattern->size == 2)
			((uint16_t *)in)[i] = term;
		else
			((uint32_t *)in)[i] = term;
	}
}

static bool is_guard(const struct rank *rank, size_t from, size_t to)
{
	for (; from < to; from++)
		if ((unsigned char)rank->arena[from] != GUARD)
			return complain(rank, "byte %zu, outside the buffers, changed", from);
	return true;
}

static bool left_alone(const struct rank *rank, const struct call *call, size_t place)
{
	const struct pattern *pattern = pattern_for(call->type, rank->job->ranks);
	size_t out_end = call->out + out_count(rank, call) * pattern->size;

	for (size_t i = 0; !call->in_place && i < call->count; i++)
		if (element(rank->arena + call->in, i, pattern->size) !=
		    pattern->terms[rank->number][(place + i) % PATTERN_PERIOD])
			return complain(rank, "input element %zu changed", i);
	return is_guard(rank, call->start, call->out) &&
	       is_guard(rank, out_end, call->in_place ? call->end : call->in) &&
	       (call->in_place ||
		is_guard(rank, call->in + call->count * pattern->size, call->end));
}

struct tally {
	size_t numbers; /* elements that are not NaN */
	size_t poisoned; /* those that are, but should not be */
};

static uint32_t expected(const struct pattern *pattern, const struct call *call, size_t place,
			 size_t i)
{
	if (call->gather)
		return pattern->terms[i / call->count][(place + i % call->count) % PATTERN_PERIOD];
	return pattern->sum[(place + i) % PATTERN_PERIOD];
}

static bool judge(const struct rank *rank, const struct call *call, size_t place, bool failed,
		  struct tally *tally)
{
	const struct pattern *pattern = pattern_for(call->type, rank->job->ranks);

	for (size_t i = 0; i < out_count(rank, call); i++) {
		uint32_t got = element(rank->arena + call->out, i, pattern->size);
		uint32_t right = expected(pattern, call, place, i);

		if (got != right && !(failed && got == pattern->nan))
			return complain(
				rank,
				"%s, type %d, count %zu, skews %u and %u%s: element %zu is %#x, not %#x",
				call->gather ? "all-gather" : "all-reduce", call->type, call->count,
				call->in_skew, call->out_skew, call->in_place ? ", in place" : "",
				i, got, right);
		tally->numbers += got != pattern->nan;
		tally->poisoned += got != right;
	}
	return left_alone(rank, call, place);
}

int make_call(struct rank *rank, const struct call *call, char *arena, void *stream)
{
	if (call->gather)
		return twr_all_gather(rank->comm, arena + call->in, arena + call->out, call->count,
				      call->type, stream);
	return twr_all_reduce(rank->comm, arena + call->in, arena + call->out, call->count,
			      call->type, TWR_SUM, stream);
}

static int host_run(struct rank *rank, const struct batch *batch)
{
	int error = 0;

	for (const struct call *call = batch->calls; call < batch->calls + batch->count; call++)
		error |= make_call(rank, call, rank->arena, TWR_HOST);
	return error;
}

enum outcome batch_run(struct rank *rank, struct batch *batch)
{
	struct tally tally = { 0 };
	bool right = true, failed;

	for (unsigned int i = 0; i < batch->count; i++)
		fill(rank, &batch->calls[i], first_place(rank, i));
	failed = rank->device ? device_run(rank, batch) : host_run(rank, batch);
	if (failed != (twr_comm_check(rank->comm) != 0))
		right = complain(rank, "the calls and the check differ: %s", twr_last_error());
	for (unsigned int i = 0; right && i < batch->count; i++)
		right = judge(rank, &batch->calls[i], first_place(rank, i), failed, &tally);
	batch->runs++;
	rank->runs++;
	if (right && failed && tally.numbers && !tally.poisoned)
		right = complain(rank, "no NaN in the output after: %s", twr_last_error());
	if (!right)
		return WRONG;
	if (!failed)
		return RIGHT;
	return tally.numbers ? FAILED : POISONED;
}
