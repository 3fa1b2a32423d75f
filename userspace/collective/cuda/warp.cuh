/* SPDX-License-Identifier: MIT */
/*
 * How a warp moves any bytes at all, through a tile of its own in shared memory. The warps of a
 * block do not wait for each other, so one's loads from host memory hide behind another's work.
 */
#ifndef TWR_COLLECTIVE_CUDA_WARP_CUH
#define TWR_COLLECTIVE_CUDA_WARP_CUH

#include "flow.cuh"
#include "port.cuh"

TWR_SHARED char *warp_tile()
{
	return tile_start() + threadIdx.x / WARP * TWR_WARP_TILE;
}

/* Calls visit(at) for this thread's share of the units of @size bytes below @length. */
template <typename Visit> TWR_SHARED void for_each_unit(uint32_t length, uint32_t size, Visit visit)
{
#pragma unroll 1
	for (uint32_t at = threadIdx.x % WARP * size; at < length; at += WARP * size)
		visit(at);
}

template <typename Unit> TWR_SHARED void copy_as(char *to, const char *from, uint32_t length)
{
	for_each_unit(length, sizeof(Unit), [&](uint32_t at) {
		*reinterpret_cast<Unit *>(to + at) = *reinterpret_cast<const Unit *>(from + at);
	});
}

/* In the widest units that fit, so that no element is torn. */
TWR_SHARED void copy_unaligned(char *to, const char *from, uint32_t length)
{
	uint32_t bits =
		reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from) | length;

	if (bits % 8 == 0)
		copy_as<uint64_t>(to, from, length);
	else if (bits % 4 == 0)
		copy_as<uint32_t>(to, from, length);
	else if (bits % 2 == 0)
		copy_as<uint16_t>(to, from, length);
	else
		copy_as<uint8_t>(to, from, length);
}

/* Staging is padded to whole vectors, which spares a tail its own trip to host memory. */
TWR_SHARED uint32_t padded(uint32_t length)
{
	return (length + VECTOR - 1) / VECTOR * VECTOR;
}

/* Starts to copy @length bytes to @place in the warp's tile. */
TWR_SHARED void pull(char *place, const char *from, uint32_t length)
{
	uint32_t whole = is_aligned(from) ? length / VECTOR * VECTOR : 0;

	for_each_unit(whole, VECTOR,
		      [&](uint32_t at) { fetch_vector(vector_at(place + at), from + at); });
	if (__builtin_expect(whole != length, 0))
		copy_unaligned(place + whole, from + whole, length - whole);
}

TWR_SHARED void await_pulls()
{
	await_tile();
	__syncwarp();
}

/* Copies the start of the warp's tile out. A __syncwarp() must come before the next pull. */
TWR_SHARED void push(char *to, uint32_t length)
{
	uint32_t whole = is_aligned(to) ? length / VECTOR * VECTOR : 0;

	copy_as<uint4>(to, warp_tile(), whole);
	if (__builtin_expect(whole != length, 0))
		copy_unaligned(to + whole, warp_tile() + whole, length - whole);
}

TWR_SHARED uint32_t type_size(uint64_t call)
{
	switch (TWR_CALL_TYPE(call)) {
	case TWR_F64:
	case TWR_I64:
	case TWR_U64:
		return 8;
	case TWR_F32:
	case TWR_I32:
	case TWR_U32:
		return 4;
	case TWR_BF16:
	case TWR_F16:
	case TWR_I16:
	case TWR_U16:
		return 2;
	default:
		return 1;
	}
}

/* As twr_poison() does, by the whole block. */
TWR_SHARED void poison(uint64_t call, char *out, uint64_t length)
{
	uint32_t size = type_size(call);

	for_each_unit(TWR_WARP_TILE, 1, [&](uint32_t at) {
		warp_tile()[at] = static_cast<char>((at + 1) & (size - 1) ? 0xff : 0x7f);
	});
	__syncwarp();
#pragma unroll 1
	for (uint64_t at = threadIdx.x / WARP * TWR_WARP_TILE; at < length;
	     at += blockDim.x / WARP * TWR_WARP_TILE)
		push(out + at, min(length - at, static_cast<uint64_t>(TWR_WARP_TILE)));
	__syncwarp();
}

#endif /* TWR_COLLECTIVE_CUDA_WARP_CUH */
