// SPDX-License-Identifier: MIT
/* Fills the buffers of some calls, makes the calls, and judges every byte that they could touch. */
#include <assert.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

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

void batch_add(const struct rank *rank, struct batch *batch, struct call call)
{
	size_t size = type_size(call.type), own = rank->number * call.count * size;
	size_t in_bytes = in_count(rank, &call) * size, out_bytes = out_count(rank, &call) * size;

	call.reduction = call.reduction ? call.reduction : TWR_SUM;
	call.tag = call.tag ? call.tag : batch->count;
	call.in_place &= call.kind <= ALL_TO_ALL;
	call.start = batch->count ? batch->calls[batch->count - 1].end : 0;
	call.out = past_guard(call.start) + call.out_skew * size;
	call.in = past_guard(call.out + out_bytes) + call.in_skew * size;
	if (call.in_place) {
		call.in = call.out + (call.kind == ALL_GATHER ? own : 0);
		call.out += call.kind == REDUCE_SCATTER ? own : 0;
	}
	call.counts = past_guard(MAX(call.in + in_bytes, call.out + out_bytes));
	call.end =
		call.counts + (call.kind == UNEVEN ? 2 * sizeof(uint64_t) * rank->job->ranks : 0);
	assert(batch->count < MAX_CALLS && call.end <= rank->arena_bytes);
	batch->calls[batch->count++] = call;
}

static const struct pattern *pattern_of(const struct rank *rank, const struct call *call)
{
	bool rounds = reduces(call) && call->reduction != TWR_MIN && call->reduction != TWR_MAX;

	return pattern_for(call->type, call->reduction, rank->job->ranks,
			   rounds && rank->reorders ? TAME :
			   call->smooth		    ? SMOOTH :
						      WILD);
}

/* Some elements of one rank's input, or of the result. */
struct stretch {
	const struct pattern *pattern;
	const char *period;
	size_t at, left; /* in bytes */
};

/* A call starts at a place in the pattern from which no earlier one left data in staging. */
static struct stretch stretch_of(const struct rank *rank, const struct call *call, struct part part)
{
	const struct pattern *pattern = pattern_of(rank, call);
	size_t place = ((size_t)rank->runs * MAX_CALLS + call->tag) * 7919 + part.first;

	return (struct stretch){ pattern,
				 part.from == REDUCED ? pattern->result : pattern->terms[part.from],
				 place % pattern->period * pattern->size,
				 part.count * pattern->size };
}

/* Takes the bytes up to the period's end. */
static size_t take(struct stretch *stretch, const char **bytes)
{
	size_t length = (size_t)stretch->pattern->period * stretch->pattern->size - stretch->at;

	length = MIN(length, stretch->left);
	*bytes = stretch->period + stretch->at;
	stretch->at = 0;
	stretch->left -= length;
	return length;
}

static void fill(const struct rank *rank, const struct call *call)
{
	struct part whole = { (int)rank->number, 0, in_count(rank, call) };
	struct stretch stretch = stretch_of(rank, call, whole);
	uint64_t *sent = (uint64_t *)(rank->arena + call->counts);
	char *in = rank->arena + call->in;
	const char *bytes;

	memset(rank->arena + call->start, GUARD, call->end - call->start);
	for (size_t length; (length = take(&stretch, &bytes)); in += length)
		memcpy(in, bytes, length);
	for (unsigned int to = 0; call->kind == UNEVEN && to < rank->job->ranks; to++)
		sent[to] = uneven_rows(rank, call, rank->number, to);
}

struct tally {
	bool failed; /* so any element of an output may be poison */
	size_t numbers; /* elements that are not poison */
	size_t poisoned; /* those that are, but should not be */
};

static uint64_t element(const char *at, unsigned int size)
{
	uint64_t value = 0;

	memcpy(&value, at, size);
	return value;
}

/* Judges the bytes from @start on, and makes them guard bytes. */
static bool judge_part(const struct rank *rank, const struct call *call, struct part part,
		       size_t start, struct tally *tally)
{
	struct stretch stretch = stretch_of(rank, call, part);
	const struct pattern *pattern = stretch.pattern;
	char *got = rank->arena + start;
	const char *bytes;

	for (size_t length; (length = take(&stretch, &bytes)); got += length) {
		bool look = tally->failed || memcmp(got, bytes, length) != 0;

		for (size_t at = 0; look && at < length; at += pattern->size) {
			uint64_t is = element(got + at, pattern->size);
			uint64_t right = element(bytes + at, pattern->size);

			if (is != right && !(tally->failed && is == pattern->poison))
				return complain(
					rank,
					"%s, type %d, reduction %d, count %zu, skews %u and %u%s: byte %td of out is %#" PRIx64
					", not %#" PRIx64,
					kind_names[call->kind], call->type, call->reduction,
					call->count, call->in_skew, call->out_skew,
					call->in_place ? ", in place" : "",
					got + at - (rank->arena + call->out), is, right);
			tally->numbers += is != pattern->poison;
			tally->poisoned += is != right;
		}
		memset(got, GUARD, length);
	}
	return true;
}

/* All of the input that is not also output must be as it was. */
static bool judge_input(const struct rank *rank, const struct call *call)
{
	size_t size = type_size(call->type), count = in_count(rank, call);
	size_t before = call->in_place ? (MAX(call->out, call->in) - call->in) / size : count;
	size_t after = MIN(before + out_count(rank, call), count);
	struct part head = { (int)rank->number, 0, before },
		    tail = { head.from, after, count - after };
	struct tally none = { 0 };

	return judge_part(rank, call, head, call->in, &none) &&
	       judge_part(rank, call, tail, call->in + after * size, &none);
}

/* After a failure, an uneven call's whole output and its counts mean nothing. */
static bool judge_counts(const struct rank *rank, const struct call *call, bool failed)
{
	unsigned int ranks = rank->job->ranks;
	const uint64_t *counts = (uint64_t *)(rank->arena + call->counts);

	for (unsigned int peer = 0; !failed && peer < ranks; peer++)
		if (counts[peer] != uneven_rows(rank, call, rank->number, peer) ||
		    counts[ranks + peer] != uneven_rows(rank, call, peer, rank->number))
			return complain(rank, "the counts for rank %u are wrong", peer);
	if (failed)
		memset(rank->arena + call->out, GUARD,
		       out_count(rank, call) * type_size(call->type));
	return true;
}

static bool judge(const struct rank *rank, const struct call *call, struct tally *tally)
{
	const char *start = rank->arena + call->start;
	size_t at = call->out;

	for (unsigned int i = 0; i < rank->job->ranks && !(call->no_out_rows && tally->failed);
	     i++) {
		struct part part = out_part(rank, call, i);

		if (!judge_part(rank, call, part, at, tally))
			return false;
		at += part.count * type_size(call->type);
	}
	if (!judge_input(rank, call) ||
	    (call->kind == UNEVEN && !judge_counts(rank, call, tally->failed)))
		return false;
	if ((unsigned char)*start != GUARD ||
	    memcmp(start, start + 1, call->counts - call->start - 1) != 0)
		return complain(rank, "%s of count %zu wrote outside its output",
				kind_names[call->kind], call->count);
	return true;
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
		fill(rank, &batch->calls[i]);
	failed = rank->device ? device_run(rank, batch) : host_run(rank, batch);
	tally.failed = failed;
	if (failed != (twr_comm_check(rank->comm) != 0))
		right = complain(rank, "the calls and the check differ: %s", twr_last_error());
	for (unsigned int i = 0; right && i < batch->count; i++)
		right = judge(rank, &batch->calls[i], &tally);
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

bool repeat(struct rank *rank, struct batch *batch, unsigned int runs)
{
	for (unsigned int run = 0; run < runs; run++) {
		enum outcome outcome = batch_run(rank, batch);

		if (outcome != RIGHT)
			return outcome != WRONG && complain(rank, "%s", twr_last_error());
	}
	return true;
}
