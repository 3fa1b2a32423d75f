/* SPDX-License-Identifier: MIT */
/*
 * The benchmarks' data, and the reference that results are held against. C and CUDA both compile
 * this file. It shares no code with the executors, and rounds with integers alone.
 */
#ifndef TWR_BENCH_PATTERN_H
#define TWR_BENCH_PATTERN_H

#include <stdint.h>
#include <string.h>

#include <twinrail.h>

#include "control/rendezvous.h"

#ifdef __CUDACC__
#define TWR_PATTERN_FN static inline __host__ __device__
#else
#define TWR_PATTERN_FN static inline
#endif

enum twr_bench_op {
	TWR_BENCH_OP_ALL_REDUCE,
	TWR_BENCH_OP_ALL_GATHER,
	TWR_BENCH_OP_REDUCE_SCATTER,
	TWR_BENCH_OP_BROADCAST, /* from rank 0 */
	TWR_BENCH_OP_ALL_TO_ALL,
	TWR_BENCH_OP_SEND_RECEIVE,
	TWR_BENCH_OP_BARRIER,
	TWR_BENCH_OPS,
};

enum twr_sum_kind {
	TWR_SUM_AT_ONCE,
	TWR_SUM_BY_HALVES,
	TWR_SUM_ON_A_RING,
	TWR_SUM_ON_A_LINE,
};

/* How a call adds its terms up, which shows in a sum that is rounded on the way. */
struct twr_sum_order {
	enum twr_sum_kind kind;
	uint32_t piece, pieces; /* as in struct twr_plan, but in elements */
	uint8_t along[TWR_MAX_RANKS]; /* the ranks, along the cables */
};

/* Some calls of one size, each with buffers of its own. Kernels take it by value. */
struct twr_batch {
	char *in;
	char *out;
	uint64_t stride; /* bytes from one call's buffer to the next one's */
	uint32_t count; /* elements in a call's larger buffer */
	uint32_t calls;
	uint32_t type; /* enum twr_type */
	uint32_t chained; /* a call's input is made from the result of the call before it */
	uint32_t rank;
	uint32_t ranks;
	uint32_t op; /* enum twr_bench_op */
	uint32_t peer; /* for a send and receive */
	uint32_t whole; /* terms are small whole numbers, whose sum is the same in any order */
	const uint16_t *fill; /* if not NULL, the terms are these bf16 instead, over and over */
	uint32_t fill_count;
	struct twr_sum_order order; /* of their sums */
};

/* One to one, and each bit of the result depends on every bit of @x. */
TWR_PATTERN_FN uint32_t twr_pattern_mix(uint32_t x)
{
	x = (x ^ (x >> 16)) * 0x85ebca6bU;
	x = (x ^ (x >> 13)) * 0xc2b2ae35U;
	return x ^ (x >> 16);
}

/* What tells one call's data from that of every other call and round. */
TWR_PATTERN_FN uint32_t twr_pattern_key(uint32_t round, uint32_t call)
{
	return twr_pattern_mix(twr_pattern_mix(round) + call);
}

TWR_PATTERN_FN uint32_t twr_pattern_width(uint32_t type)
{
	return type == TWR_F32 ? 4 : 2;
}

TWR_PATTERN_FN uint32_t twr_pattern_fraction_bits(uint32_t type)
{
	return type == TWR_F32 ? 23 : type == TWR_F16 ? 10 : 7;
}

TWR_PATTERN_FN uint32_t twr_pattern_bias(uint32_t type)
{
	return type == TWR_F16 ? 15 : 127;
}

/*
 * A rank's term, as fp32 bits that @type holds exactly: any sign and fraction, and a magnitude
 * from 2^-4 up to 2^4. So sums need rounding, yet none overflows or is subnormal, even in fp16.
 */
TWR_PATTERN_FN uint32_t twr_pattern_term(uint32_t type, uint32_t seed, uint32_t rank)
{
	uint32_t noise = twr_pattern_mix(seed + (rank + 1) * 0x9e3779b9U);
	uint32_t spare = 23 - twr_pattern_fraction_bits(type);

	return ((noise & 0x83ffffffU) + (123U << 23)) >> spare << spare;
}

/* From 1 to 15, of either sign: sixteen of them add up with no rounding, even in bf16. */
TWR_PATTERN_FN uint32_t twr_pattern_whole(uint32_t seed, uint32_t rank)
{
	uint32_t noise = twr_pattern_mix(seed + (rank + 1) * 0x9e3779b9U), bits;
	float term = (float)(1 + noise % 15);

	memcpy(&bits, &term, sizeof(bits));
	return bits | (noise & 0x80000000U);
}

/* Rounds fp32 bits to @type, ties to even. Only for zero, and for what is normal in @type. */
TWR_PATTERN_FN uint32_t twr_pattern_round(uint32_t type, uint32_t bits)
{
	uint32_t spare = 23 - twr_pattern_fraction_bits(type);
	uint32_t sign = bits >> 31 << 15;
	uint32_t size = bits & 0x7fffffffU;

	if (!spare)
		return bits;
	if (!size)
		return sign;
	size -= (127 - twr_pattern_bias(type)) << 23;
	size += (1U << (spare - 1)) - 1 + ((size >> spare) & 1);
	return sign | size >> spare;
}

/* What every rank must get: the terms added in fp32, in rank order, and rounded once. */
TWR_PATTERN_FN uint32_t twr_pattern_sum(uint32_t type, uint32_t seed, uint32_t ranks)
{
	uint32_t bits;
	float sum = 0;

	for (uint32_t rank = 0; rank < ranks; rank++) {
		float term;

		bits = twr_pattern_term(type, seed, rank);
		memcpy(&term, &bits, sizeof(term));
		sum += term;
	}
	memcpy(&bits, &sum, sizeof(bits));
	return twr_pattern_round(type, bits);
}

TWR_PATTERN_FN uint32_t twr_pattern_load(uint32_t type, const char *buffer, uint32_t index)
{
	if (type == TWR_F32)
		return ((const uint32_t *)buffer)[index];
	return ((const uint16_t *)buffer)[index];
}

TWR_PATTERN_FN void twr_pattern_store(uint32_t type, char *buffer, uint32_t index, uint32_t bits)
{
	if (type == TWR_F32)
		((uint32_t *)buffer)[index] = bits;
	else
		((uint16_t *)buffer)[index] = (uint16_t)bits;
}

TWR_PATTERN_FN uint32_t twr_batch_seed(const struct twr_batch *batch, uint32_t key, uint32_t call,
				       uint32_t index)
{
	uint32_t seed = key + index;

	if (batch->chained && call)
		seed ^= twr_pattern_load(batch->type, batch->out + (call - 1) * batch->stride,
					 index);
	return seed;
}

/* Each rank starts at its own share of the fill. */
TWR_PATTERN_FN uint32_t twr_fill_term(const struct twr_batch *batch, uint32_t seed, uint32_t rank)
{
	uint32_t share = (batch->fill_count + batch->ranks - 1) / batch->ranks;

	return batch->fill[(seed + rank * share) % batch->fill_count];
}

TWR_PATTERN_FN float twr_fill_widen(uint32_t bf16)
{
	uint32_t bits = bf16 << 16;
	float value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

/* A fill may hold any bits, so its sums may also be subnormal, infinite or NaN. */
TWR_PATTERN_FN uint32_t twr_fill_narrow(float sum)
{
	uint32_t bits;

	memcpy(&bits, &sum, sizeof(bits));
	return (bits & 0x7fffffffU) > 0x7f800000U ? 0x7fff : twr_pattern_round(TWR_BF16, bits);
}

TWR_PATTERN_FN uint32_t twr_fill_add(uint32_t a, uint32_t b)
{
	return twr_fill_narrow(twr_fill_widen(a) + twr_fill_widen(b));
}

/* The upper half of the ranks is added to the lower, again and again. */
TWR_PATTERN_FN uint32_t twr_fill_halve(uint32_t *terms, uint32_t ranks)
{
	for (uint32_t half = TWR_MAX_RANKS / 2; half; half /= 2)
		for (uint32_t rank = 0; rank < half && rank + half < ranks; rank++)
			terms[rank] = twr_fill_add(terms[rank], terms[rank + half]);
	return terms[0];
}

/*
 * Partial sums come to rank @centre from both sides, and are rounded at each hop. This leaves them
 * in @terms by the neighbour that brings them, and returns a bit for each rank that has one there.
 */
TWR_PATTERN_FN uint32_t twr_fill_converge(const struct twr_batch *batch, uint32_t *terms,
					  uint32_t centre, uint32_t half)
{
	const uint8_t *along = batch->order.along;
	uint32_t ranks = batch->ranks, place = 0, ahead, present = 1U << centre;

	while (along[place] != centre)
		place++;
	ahead = batch->order.kind == TWR_SUM_ON_A_RING ? (ranks - half) / 2 : ranks - 1 - place;
	for (uint32_t side = 0; side < 2; side++) {
		uint32_t step = side ? ranks - 1 : 1, hops = side ? ranks - 1 - ahead : ahead;

		present |= hops ? 1U << along[(place + step) % ranks] : 0;
		for (; hops > 1; hops--) {
			uint32_t outer = along[(place + hops * step) % ranks];
			uint32_t inner = along[(place + (hops - 1) * step) % ranks];

			terms[inner] = twr_fill_add(terms[inner], terms[outer]);
		}
	}
	return present;
}

/* Element @index of this rank's result. What is added at once is added in rank order. */
TWR_PATTERN_FN uint32_t twr_fill_sum(const struct twr_batch *batch, uint32_t seed, uint32_t index)
{
	const struct twr_sum_order *order = &batch->order;
	uint32_t terms[TWR_MAX_RANKS] = { 0 }, present = ~0U;
	float sum = -0.0F;

	for (uint32_t rank = 0; rank < batch->ranks; rank++)
		terms[rank] = twr_fill_term(batch, seed, rank);
	if (order->kind == TWR_SUM_BY_HALVES)
		return twr_fill_halve(terms, batch->ranks);
	if (order->kind != TWR_SUM_AT_ONCE) {
		uint32_t piece = index / order->piece % order->pieces;
		uint32_t halves = order->pieces / batch->ranks;

		present = batch->op == TWR_BENCH_OP_ALL_REDUCE ?
				  twr_fill_converge(batch, terms, piece / halves, piece % halves) :
				  twr_fill_converge(batch, terms, batch->rank, piece);
	}
	for (uint32_t rank = 0; rank < batch->ranks; rank++)
		if (present >> rank & 1)
			sum += twr_fill_widen(terms[rank]);
	return twr_fill_narrow(sum);
}

TWR_PATTERN_FN uint32_t twr_batch_term(const struct twr_batch *batch, uint32_t seed, uint32_t rank)
{
	if (batch->fill)
		return twr_fill_term(batch, seed, rank);
	return twr_pattern_round(batch->type, batch->whole ?
						      twr_pattern_whole(seed, rank) :
						      twr_pattern_term(batch->type, seed, rank));
}

TWR_PATTERN_FN uint32_t twr_batch_sum(const struct twr_batch *batch, uint32_t seed, uint32_t index)
{
	uint32_t bits;
	float sum = 0, term;

	if (batch->fill)
		return twr_fill_sum(batch, seed, index);
	if (!batch->whole)
		return twr_pattern_sum(batch->type, seed, batch->ranks);
	for (uint32_t rank = 0; rank < batch->ranks; rank++) {
		bits = twr_pattern_whole(seed, rank);
		memcpy(&term, &bits, sizeof(term));
		sum += term;
	}
	memcpy(&bits, &sum, sizeof(bits));
	return twr_pattern_round(batch->type, bits);
}

/* Element @index of a result, whose own @seed is that of the inputs' element @index. */
TWR_PATTERN_FN uint32_t twr_batch_result(const struct twr_batch *batch, uint32_t seed,
					 uint32_t index)
{
	uint32_t part = batch->count / batch->ranks, own = batch->rank * part;

	switch (batch->op) {
	case TWR_BENCH_OP_ALL_REDUCE:
		return twr_batch_sum(batch, seed, index);
	case TWR_BENCH_OP_ALL_GATHER:
		return twr_batch_term(batch, seed - index + index % part, index / part);
	case TWR_BENCH_OP_REDUCE_SCATTER: /* beyond its output, the fill's NaN must stay */
		if (index < part)
			return twr_batch_sum(batch, seed + own, index);
		return ~0U >> (32 - 8 * twr_pattern_width(batch->type));
	case TWR_BENCH_OP_ALL_TO_ALL:
		return twr_batch_term(batch, seed - index + index % part + own, index / part);
	default:
		return twr_batch_term(batch, seed,
				      batch->op == TWR_BENCH_OP_BROADCAST ? 0 : batch->peer);
	}
}

/* Writes one element of a call's input, and makes its result a NaN that no sum gives. */
TWR_PATTERN_FN void twr_batch_fill(const struct twr_batch *batch, uint32_t key, uint32_t call,
				   uint32_t index)
{
	uint32_t seed = twr_batch_seed(batch, key, call, index);
	uint64_t offset = call * batch->stride;

	twr_pattern_store(batch->type, batch->in + offset, index,
			  twr_batch_term(batch, seed, batch->rank));
	twr_pattern_store(batch->type, batch->out + offset, index, ~0U);
}

/* 1 if that element of a call's result differs from the reference in any bit, else 0. */
TWR_PATTERN_FN uint32_t twr_batch_wrong(const struct twr_batch *batch, uint32_t key, uint32_t call,
					uint32_t index)
{
	uint32_t seed = twr_batch_seed(batch, key, call, index);

	return twr_pattern_load(batch->type, batch->out + call * batch->stride, index) !=
	       twr_batch_result(batch, seed, index);
}

/* A word of a stream of puts. Within a round no two are alike, and each differs from its last. */
TWR_PATTERN_FN uint64_t twr_pattern_word(uint32_t round, uint32_t index)
{
	return ((uint64_t)round << 32 | index) * 0x9e3779b97f4a7c15ULL;
}

#endif /* TWR_BENCH_PATTERN_H */
