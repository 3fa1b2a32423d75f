// SPDX-License-Identifier: MIT
#include "sum.h"

#include <string.h>
#include <twinrail.h>

#include "vector.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

typedef struct twr_wide widen_fn(twr_bits bits);
typedef twr_bits narrow_fn(struct twr_wide wide);

/*
 * The thread's floating-point modes. A framework may have turned on flush-to-zero, which would
 * give this rank other bits than its peers.
 */
#if defined(__aarch64__)
#define DEFAULT_MODES 0U
#define MODE_BITS (~0U)
#define get_modes __builtin_aarch64_get_fpcr
#define set_modes __builtin_aarch64_set_fpcr
#elif defined(__x86_64__)
#define DEFAULT_MODES 0x1f80U
#define MODE_BITS 0xffc0U
#define get_modes __builtin_ia32_stmxcsr
#define set_modes __builtin_ia32_ldmxcsr
#else
#error "Twinrail runs on arm64 and x86-64"
#endif

ALWAYS_INLINE twr_bits load(const char *from, size_t length)
{
	twr_bits bits = { 0 };

	memcpy(&bits, from, length);
	return bits;
}

ALWAYS_INLINE void sum_vector(char *out, const char *const *terms, unsigned int count, size_t at,
			      size_t length, widen_fn *widen, narrow_fn *narrow)
{
	struct twr_wide total = widen(load(terms[0] + at, length));
	twr_bits result;

	for (unsigned int i = 1; i < count; i++) {
		struct twr_wide term = widen(load(terms[i] + at, length));

		total.a += term.a;
		total.b += term.b;
	}
	result = narrow(total);
	memcpy(out + at, &result, length);
}

ALWAYS_INLINE void sum_arrays(char *out, const char *const *terms, unsigned int count, size_t bytes,
			      widen_fn *widen, narrow_fn *narrow)
{
	size_t at = 0, tail = bytes % sizeof(twr_bits);

	if (count == 2) {
		/* A pair is the usual cluster, and its loop needs no inner one. */
		const char *const pair[] = { terms[0], terms[1] };

		for (; at < bytes - tail; at += sizeof(twr_bits))
			sum_vector(out, pair, 2, at, sizeof(twr_bits), widen, narrow);
	}
	for (; at < bytes - tail; at += sizeof(twr_bits))
		sum_vector(out, terms, count, at, sizeof(twr_bits), widen, narrow);
	if (tail)
		sum_vector(out, terms, count, at, tail, widen, narrow);
}

static void sum_bf16(char *out, const char *const *terms, unsigned int count, size_t bytes)
{
	sum_arrays(out, terms, count, bytes, twr_widen_bf16, twr_narrow_bf16);
}

static void sum_f16(char *out, const char *const *terms, unsigned int count, size_t bytes)
{
	sum_arrays(out, terms, count, bytes, twr_widen_f16, twr_narrow_f16);
}

static void sum_f32(char *out, const char *const *terms, unsigned int count, size_t bytes)
{
	sum_arrays(out, terms, count, bytes, twr_widen_f32, twr_narrow_f32);
}

const struct twr_type_info *twr_type_info(unsigned int type)
{
	static const struct twr_type_info types[] = {
		[TWR_BF16] = { "bf16", 2, sum_bf16 },
		[TWR_F16] = { "fp16", 2, sum_f16 },
		[TWR_F32] = { "fp32", 4, sum_f32 },
	};

	return type < sizeof(types) / sizeof(types[0]) && types[type].name ? &types[type] : NULL;
}

void twr_sum(const struct twr_type_info *type, char *out, const char *const *terms,
	     unsigned int count, size_t bytes)
{
	unsigned int modes = get_modes();

	if ((modes & MODE_BITS) != DEFAULT_MODES)
		set_modes(DEFAULT_MODES);
	type->sum(out, terms, count, bytes);
	if ((modes & MODE_BITS) != DEFAULT_MODES)
		set_modes(modes);
}

void twr_poison(const struct twr_type_info *type, char *out, size_t bytes)
{
	for (size_t at = 0; at < bytes; at += type->size)
		memcpy(out + at, &"\xff\xff\xff\x7f"[4 - type->size], type -> size);
}
