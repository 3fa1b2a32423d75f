/* SPDX-License-Identifier: MIT */
/*
 * How a block moves and adds data, 16 bytes a thread.
 *
 * A load from host memory takes about a microsecond, so many must be in flight at once. Held in
 * registers they would cost the model's own kernels their occupancy; here they land in shared
 * memory, where each thread has a short queue of its own.
 */
#ifndef TWR_CUDA_FLOW_CUH
#define TWR_CUDA_FLOW_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "launch.h"

#ifndef TWR_GPU_DEPTH
#define TWR_GPU_DEPTH 8
#endif

constexpr uint32_t VECTOR = sizeof(uint4);
constexpr uint32_t STRIDE = TWR_GPU_THREADS * VECTOR;
constexpr uint32_t DEPTH = TWR_GPU_DEPTH;

/* Bytes to read. Only the caller's buffers can be unaligned, and then by whole 16-bit words. */
struct source {
	const char *start;
	uint32_t length;
};

TWR_SHARED bool is_aligned(const char *address)
{
	return reinterpret_cast<uintptr_t>(address) % VECTOR == 0;
}

/* Starts to copy the vector at @at, reading nothing past the source's end. */
TWR_SHARED void fetch(uint4 *to, source from, uint32_t at)
{
	const char *start = from.start + at;

	if (at >= from.length)
		return;
	if (__builtin_expect(is_aligned(start) && at + VECTOR <= from.length, 1)) {
		asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
			     :
			     : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(to))), "l"(start)
			     : "memory");
		return;
	}
#pragma unroll 4
	for (uint32_t i = 0; i < VECTOR / 2; i++)
		reinterpret_cast<uint16_t *>(to)[i] =
			at + 2 * i < from.length ? reinterpret_cast<const uint16_t *>(start)[i] : 0;
}

/* Stores the vector at @at of a caller's buffer, writing nothing past @length. */
TWR_SHARED void store(char *buffer, uint32_t length, uint32_t at, uint4 value)
{
	const uint32_t words[] = { value.x, value.y, value.z, value.w };
	char *start = buffer + at;

	if (__builtin_expect(is_aligned(start) && at + VECTOR <= length, 1)) {
		*reinterpret_cast<uint4 *>(start) = value;
		return;
	}
#pragma unroll
	for (uint32_t i = 0; i < VECTOR / 2; i++)
		if (at + 2 * i < length)
			reinterpret_cast<uint16_t *>(start)[i] = words[i / 2] >> i % 2 * 16;
}

TWR_SHARED uint4 *queue_entry(uint32_t position)
{
	__shared__ __align__(128) uint4 queues[DEPTH][TWR_GPU_THREADS];

	return &queues[position % DEPTH][threadIdx.x];
}

/*
 * Calls use(i, at, vector) for each of this thread's vectors below @length, and at each for the
 * sources source_of(0) to source_of(count - 1), in order. Past a source's end the vector is junk.
 * Every thread calls meanwhile() once, with its first loads under way.
 */
template <typename SourceOf, typename Meanwhile, typename Use>
TWR_SHARED void flow(uint32_t length, uint32_t count, SourceOf source_of, Meanwhile meanwhile,
		     Use use)
{
	uint32_t next_at = threadIdx.x * VECTOR, next_source = 0, position;
	auto fetch_next = [&] {
		if (next_at < length) {
			fetch(queue_entry(position), source_of(next_source), next_at);
			if (++next_source == count) {
				next_source = 0;
				next_at += STRIDE;
			}
		}
		asm volatile("cp.async.commit_group;" ::: "memory");
	};

#pragma unroll 1
	for (position = 0; position < DEPTH && next_at < length; position++)
		fetch_next();
	meanwhile();
	/* A queue that never filled has no more to come, and one wait serves for all of it. */
	if (position < DEPTH)
		asm volatile("cp.async.wait_group 0;" ::: "memory");
	position = 0;
#pragma unroll 1
	for (uint32_t at = threadIdx.x * VECTOR; at < length; at += STRIDE) {
#pragma unroll 1
		for (uint32_t i = 0; i < count; i++, position++) {
			asm volatile("cp.async.wait_group %0;" ::"n"(DEPTH - 1) : "memory");
			use(i, at, *queue_entry(position));
			fetch_next();
		}
	}
}

/* The types. Each turns a 32-bit word into floats and back; the hardware's NaN is our canonical. */

struct bf16 {
	static constexpr uint32_t nan = 0x7fff7fff;

	TWR_SHARED float2 widen(uint32_t word)
	{
		return { __uint_as_float(word << 16), __uint_as_float(word & 0xffff0000) };
	}

	TWR_SHARED uint32_t narrow(float2 value)
	{
		__nv_bfloat162_raw pair = __float22bfloat162_rn(value);

		return pair.x | static_cast<uint32_t>(pair.y) << 16;
	}
};

struct fp16 {
	static constexpr uint32_t nan = 0x7fff7fff;

	TWR_SHARED float2 widen(uint32_t word)
	{
		return __half22float2(__half2_raw{ static_cast<uint16_t>(word),
						   static_cast<uint16_t>(word >> 16) });
	}

	TWR_SHARED uint32_t narrow(float2 value)
	{
		__half2_raw pair = __float22half2_rn(value);

		return pair.x | static_cast<uint32_t>(pair.y) << 16;
	}
};

struct fp32 {
	static constexpr uint32_t nan = 0x7fffffff;

	TWR_SHARED float2 widen(uint32_t word)
	{
		return { __uint_as_float(word), 0 };
	}

	TWR_SHARED uint32_t narrow(float2 value)
	{
		return isnan(value.x) ? nan : __float_as_uint(value.x);
	}
};

/* Adds @count sources in fp32, first to last, and calls use(at, sum) for each vector. */
template <typename Type, typename SourceOf, typename Use>
TWR_SHARED void flow_sum(uint32_t length, uint32_t count, SourceOf source_of, Use use)
{
	float2 totals[4];
	/* Negative zero is the one start that changes no first term. */
	auto clear = [&] {
		for (float2 &total : totals)
			total = { -0.0F, -0.0F };
	};

	clear();
	flow(
		length, count, source_of, [] {},
		[&](uint32_t i, uint32_t at, uint4 vector) {
			const uint32_t words[] = { vector.x, vector.y, vector.z, vector.w };

#pragma unroll
			for (uint32_t w = 0; w < 4; w++) {
				float2 term = Type::widen(words[w]);

				totals[w] = { totals[w].x + term.x, totals[w].y + term.y };
			}
			if (i + 1 < count)
				return;
			use(at, uint4{ Type::narrow(totals[0]), Type::narrow(totals[1]),
				       Type::narrow(totals[2]), Type::narrow(totals[3]) });
			clear();
		});
}

#endif /* TWR_CUDA_FLOW_CUH */
