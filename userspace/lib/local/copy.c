// SPDX-License-Identifier: MIT
/* One write into the peer's memory, through its gate. */
#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "base/wait.h"
#include "local.h"

#define LINE 64UL
#define PREFETCH_BYTES 4096UL

#ifdef __x86_64__
static void stream_lines(char *to, const char *from, size_t length)
{
	for (size_t at = 0; at < length; at += LINE) {
		if (at + PREFETCH_BYTES < length)
			__builtin_prefetch(from + at + PREFETCH_BYTES, 0, 2);
#pragma GCC unroll 4
		for (size_t i = 0; i < LINE / sizeof(__m128i); i++)
			_mm_stream_si128((__m128i *)(to + at) + i,
					 _mm_loadu_si128((const __m128i *)(from + at) + i));
	}
}
#endif

/*
 * memmove(), but past the caches where it can, as a NIC writes: a GPU across PCIe reads lines that
 * a core holds dirty at less than half the speed of memory. On arm64 the GPU is coherent.
 */
static void copy_as_nic(char *to, const char *from, size_t length)
{
#ifdef __x86_64__
	size_t head = -(uintptr_t)to % LINE;
	bool apart = (uintptr_t)to - (uintptr_t)from >= length &&
		     (uintptr_t)from - (uintptr_t)to >= length;

	if (apart && length >= 4 * LINE) {
		size_t lines = (length - head) / LINE * LINE;

		memcpy(to, from, head);
		stream_lines(to + head, from + head, lines);
		to += head + lines;
		from += head + lines;
		length -= head + lines;
	}
#endif
	memmove(to, from, length);
}

void twr_step_prefetch(const struct twr_local_step *step)
{
	for (size_t at = 0; at < step->length && at < PREFETCH_BYTES; at += LINE)
		__builtin_prefetch((const char *)step->from + at, 0, 2);
}

/*
 * A signal: in whole words, since it is being watched. Its data has been released. Non-temporal
 * stores, which suit the data, make a signal up to 2.4 us slower.
 */
static void store_inline(const struct twr_local_step *step)
{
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

static int write_foreign(const struct twr_link *link, const struct twr_local_step *step)
{
	int error;

	error = twr_foreign_write(link, step);
	return error == -ESRCH ? TWR_STOPPED_QUIETLY : error;
}

static int write_step(const struct twr_local_rail *rail, const struct twr_local_step *step)
{
	const struct twr_gate *gate = rail->gate;

	if (unlikely(__atomic_load_n(&gate->shut, __ATOMIC_SEQ_CST)))
		return TWR_STOPPED_QUIETLY;
	if (unlikely(__atomic_load_n(&gate->tickets[step->window], __ATOMIC_SEQ_CST) !=
		     step->ticket))
		return -EACCES;
	if (unlikely(step->foreign))
		return write_foreign(rail->link, step);
	if (step->op == TWR_WR_WRITE)
		copy_as_nic(step->to, step->from, step->length);
	else
		store_inline(step);
	return 0;
}

void twr_step_write(struct twr_local_rail *rail, const struct twr_local_step *step)
{
	int error = READ_ONCE(rail->stopped) ? 0 : write_step(rail, step);

	if (unlikely(error))
		WRITE_ONCE(rail->stopped, error);
}

/* This and the release below pair with wait_for_writers() at the peer. */
void twr_gate_enter(struct twr_gate *gate, unsigned int copier)
{
	__atomic_add_fetch(&gate->writers[copier].count, 1, __ATOMIC_SEQ_CST);
}

void twr_gate_leave(struct twr_gate *gate, unsigned int copier)
{
	uint32_t *count = &gate->writers[copier].count;

	__atomic_store_n(count, READ_ONCE(*count) + 1, __ATOMIC_RELEASE);
}
