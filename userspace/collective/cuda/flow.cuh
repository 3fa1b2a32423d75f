/* SPDX-License-Identifier: MIT */
/*
 * How a block moves and adds data, 16 bytes a thread.
 *
 * A load from host memory takes about a microsecond, so many must be in flight at once. Held in
 * registers they would cost the model's own kernels their occupancy; here they land in shared
 * memory, a tile of @span bytes from each source at a time. A thread reads back only what it
 * fetched itself, so a tile needs no barrier.
 */
#ifndef TWR_COLLECTIVE_CUDA_FLOW_CUH
#define TWR_COLLECTIVE_CUDA_FLOW_CUH

#include "floats.cuh"

constexpr uint32_t VECTOR = TWR_GPU_VECTOR;

/* Bytes to read. Only the caller's buffers can be unaligned, and then by whole 16-bit words. */
struct source {
	const char *start;
	uint32_t length;
};

TWR_SHARED bool is_aligned(const char *address)
{
	return reinterpret_cast<uintptr_t>(address) % VECTOR == 0;
}

/* Calls visit(at) for each of this thread's vectors below @length. */
template <typename Visit> TWR_SHARED void for_each_vector(uint32_t length, Visit visit)
{
#pragma unroll 1
	for (uint32_t at = threadIdx.x * VECTOR; at < length; at += blockDim.x * VECTOR)
		visit(at);
}

TWR_SHARED char *tile_start()
{
	/* Off this boundary, the hardware cuts each read of host memory into several. */
	extern __shared__ __align__(TWR_PIECE_ALIGN) char tile[];

	return tile;
}

TWR_SHARED uint4 &vector_at(char *address)
{
	return *reinterpret_cast<uint4 *>(address);
}

TWR_SHARED uint4 &in_tile(uint32_t span, uint32_t index, uint32_t at)
{
	return vector_at(tile_start() + index * span + at);
}

TWR_SHARED void fetch_vector(uint4 &to, const char *from)
{
	asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
		     :
		     : "r"(static_cast<uint32_t>(__cvta_generic_to_shared(&to))), "l"(from)
		     : "memory");
}

/* How much of @length is in the tile that starts at @base. */
TWR_SHARED uint32_t clip(uint32_t length, uint32_t base, uint32_t span)
{
	return min(max(length, base) - base, span);
}

/* Starts to copy @length bytes, in whole and aligned vectors, to the tile's place @index. */
TWR_SHARED void fetch_vectors(uint32_t span, uint32_t index, const char *from, uint32_t length)
{
	for_each_vector(length,
			[&](uint32_t at) { fetch_vector(in_tile(span, index, at), from + at); });
}

TWR_SHARED void await_tile()
{
	asm volatile("cp.async.wait_all;" ::: "memory");
}

/* The vector at @at of a caller's buffer, with zeros for what is past @length. */
TWR_SHARED uint4 load_words(const char *buffer, uint32_t length, uint32_t at)
{
	auto words = reinterpret_cast<const uint16_t *>(buffer + at);
	auto pair = [&](uint32_t i) -> uint32_t {
		return (at + 4 * i < length ? words[2 * i] : 0) |
		       (at + 4 * i + 2 < length ? words[2 * i + 1] : 0) << 16;
	};

	return { pair(0), pair(1), pair(2), pair(3) };
}

/* Starts to copy source @index's part of the tile, reading nothing past the source's end. */
TWR_SHARED void fetch(uint32_t span, uint32_t index, source from, uint32_t base)
{
	uint32_t length = clip(from.length, base, span);
	const char *start = from.start + base;
	uint32_t whole = is_aligned(start) ? length / VECTOR * VECTOR : 0;

	fetch_vectors(span, index, start, whole);
	if (__builtin_expect(whole == length, 1))
		return;
	for_each_vector(length, [&](uint32_t at) {
		if (at >= whole)
			in_tile(span, index, at) = load_words(start, length, at);
	});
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

/*
 * Calls use(base) for each tile below @length, once it holds source_of(0) to source_of(count - 1).
 * Every thread calls meanwhile() at least once, with a tile's loads under way.
 */
template <typename SourceOf, typename Meanwhile, typename Use>
TWR_SHARED void for_each_tile(uint32_t span, uint32_t length, uint32_t count, SourceOf source_of,
			      Meanwhile meanwhile, Use use)
{
	uint32_t base = 0;

#pragma unroll 1
	do {
#pragma unroll 1
		for (uint32_t i = 0; i < count; i++)
			fetch(span, i, source_of(i), base);
		meanwhile();
		await_tile();
		use(base);
	} while ((base += span) < length);
}

/* Calls use(i, at, vector) for each vector of each source. None is longer than the first. */
template <typename SourceOf, typename Meanwhile, typename Use>
TWR_SHARED void flow(uint32_t span, uint32_t count, SourceOf source_of, Meanwhile meanwhile,
		     Use use)
{
	for_each_tile(span, source_of(0).length, count, source_of, meanwhile, [&](uint32_t base) {
#pragma unroll 1
		for (uint32_t i = 0; i < count; i++)
			for_each_vector(clip(source_of(i).length, base, span), [&](uint32_t at) {
				use(i, base + at, in_tile(span, i, at));
			});
	});
}

/* Adds the tile's @count vectors at @at in fp32, first to last. */
template <typename Type> TWR_SHARED uint4 sum_vectors(uint32_t span, uint32_t count, uint32_t at)
{
	uint4 first = in_tile(span, 0, at);
	float2 totals[] = { Type::widen(first.x), Type::widen(first.y), Type::widen(first.z),
			    Type::widen(first.w) };

#pragma unroll 1
	for (uint32_t i = 1; i < count; i++) {
		uint4 vector = in_tile(span, i, at);
		const uint32_t words[] = { vector.x, vector.y, vector.z, vector.w };

#pragma unroll
		for (uint32_t w = 0; w < 4; w++) {
			float2 term = Type::widen(words[w]);

			totals[w] = { totals[w].x + term.x, totals[w].y + term.y };
		}
	}
	return { Type::narrow(totals[0]), Type::narrow(totals[1]), Type::narrow(totals[2]),
		 Type::narrow(totals[3]) };
}

/* Calls use(at, sum) for each vector of @count sources that are all @length long. */
template <typename Type, typename SourceOf, typename Use>
TWR_SHARED void flow_sum(uint32_t span, uint32_t length, uint32_t count, SourceOf source_of,
			 Use use)
{
	auto sum_tile = [&](uint32_t base) {
		for_each_vector(clip(length, base, span), [&](uint32_t at) {
			use(base + at, sum_vectors<Type>(span, count, at));
		});
	};

	for_each_tile(
		span, length, count, source_of, [] {}, sum_tile);
}

#endif /* TWR_COLLECTIVE_CUDA_FLOW_CUH */
