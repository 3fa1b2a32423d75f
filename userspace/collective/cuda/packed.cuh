/* SPDX-License-Identifier: MIT */
/*
 * Packing and unpacking on a GPU. A warp has a slice in its registers, a column for each thread,
 * and its tile holds the slice on the way in or out.
 */
#ifndef TWR_COLLECTIVE_CUDA_PACKED_CUH
#define TWR_COLLECTIVE_CUDA_PACKED_CUH

#include "warp.cuh"

struct column {
	uint32_t words[TWR_COLUMN_WORDS];
};

TWR_SHARED uint32_t column_number()
{
	return threadIdx.x % WARP;
}

/* The scratch rows are at the tile's end, clear of all that a corrupt slice could call escapes. */
TWR_SHARED uint32_t *own_exponents()
{
	return reinterpret_cast<uint32_t *>(warp_tile() + TWR_WARP_TILE) -
	       TWR_BYTE_ROWS * TWR_COLUMNS + column_number();
}

/* What is past @length reads as zeros, and so does their sum. */
TWR_SHARED column load_column(char *slice, uint32_t length)
{
	column column;

	for_each_unit(TWR_SLICE_BYTES - length, 1, [&](uint32_t at) { slice[length + at] = 0; });
	__syncwarp();
#pragma unroll
	for (uint32_t i = 0; i < TWR_COLUMN_WORDS; i += 4) {
		uint4 vector = vector_at(slice + (i / 4 * TWR_COLUMNS + column_number()) * VECTOR);

		column.words[i] = vector.x;
		column.words[i + 1] = vector.y;
		column.words[i + 2] = vector.z;
		column.words[i + 3] = vector.w;
	}
	return column;
}

/* Leaves the plain slice at the start of the tile. */
TWR_SHARED void store_column(const column &column)
{
	const uint32_t *words = column.words;

	__syncwarp();
#pragma unroll
	for (uint32_t i = 0; i < TWR_COLUMN_WORDS; i += 4)
		vector_at(warp_tile() + (i / 4 * TWR_COLUMNS + column_number()) * VECTOR) = {
			words[i], words[i + 1], words[i + 2], words[i + 3]
		};
	__syncwarp();
}

/* From a caller's buffer. */
TWR_SHARED column read_column(const char *from, uint32_t length)
{
	__syncwarp();
	pull(warp_tile(), from, length);
	await_pulls();
	return load_column(warp_tile(), length);
}

/* Where this column's escapes begin in the slice, and the units of the whole slice. */
struct escapes {
	uint32_t bits, start, units;
};

TWR_SHARED escapes find_escapes(const uint32_t *rows)
{
	uint32_t bits = twr_column_escapes(rows), end = __popc(bits);

#pragma unroll
	for (uint32_t reach = 1; reach < WARP; reach *= 2) {
		uint32_t before = __shfl_up_sync(WHOLE_WARP, end, reach);

		end += column_number() >= reach ? before : 0;
	}
	end += TWR_ESCAPES_START;
	return { bits, end - __popc(bits),
		 twr_slice_units(__shfl_sync(WHOLE_WARP, end, WARP - 1)) };
}

TWR_SHARED uint32_t slice_check(const column &column)
{
	return __reduce_add_sync(WHOLE_WARP, twr_column_check(column.words, column_number()));
}

/* Leaves the slice in the tile as it is to travel. The entry has no start yet. */
TWR_SHARED twr_slice_entry pack(const column &column, uint32_t length)
{
	uint32_t *rows = reinterpret_cast<uint32_t *>(warp_tile()) + column_number();
	uint32_t check = slice_check(column);
	uint8_t base;
	escapes escapes;

	__syncwarp();
	base = twr_slice_base(__reduce_add_sync(
		WHOLE_WARP, twr_column_split(column.words, rows, own_exponents())));
	twr_column_encode(rows, own_exponents(), base);
	escapes = find_escapes(rows);
	if (length < TWR_SLICE_BYTES || escapes.units >= twr_slice_units(TWR_SLICE_BYTES)) {
		store_column(column);
		return { 0, static_cast<uint8_t>(twr_slice_units(length)), 0, check };
	}
#pragma unroll 1
	for (uint32_t left = escapes.bits; left; left &= left - 1)
		warp_tile()[escapes.start++] = *twr_first_escape(own_exponents(), left);
	__syncwarp();
	return { 0, static_cast<uint8_t>(escapes.units), base, check };
}

/* Returns the units that the packed @slice has by its own codes. */
TWR_SHARED uint32_t unpack(column &column, const char *slice, uint8_t base)
{
	const uint32_t *rows = reinterpret_cast<const uint32_t *>(slice) + column_number();
	escapes escapes;

	twr_column_decode(rows, own_exponents(), base);
	escapes = find_escapes(rows);
#pragma unroll 1
	for (uint32_t left = escapes.bits; left; left &= left - 1)
		*twr_first_escape(own_exponents(), left) = slice[escapes.start++];
	twr_column_join(column.words, rows, own_exponents());
	return escapes.units;
}

/* Calls visit(at) for each vector of a slice in a body, so that a warp takes whole cache lines. */
template <typename Visit>
TWR_SHARED void for_each_in_body(const char *start, twr_slice_entry entry, Visit visit)
{
	uint32_t skew = reinterpret_cast<uintptr_t>(start) % TWR_PIECE_ALIGN;

	for_each_unit(skew + entry.units * TWR_SLICE_ALIGN, VECTOR, [&](uint32_t at) {
		if (at >= skew)
			visit(at - skew);
	});
}

/* As twr_pack_slice(). @filled is in shared memory, where the block's warps take turns at it. */
TWR_SHARED void give_slice(char *put, uint32_t *filled, uint32_t index, const column &column,
			   uint32_t length, uint32_t step)
{
	twr_slice_entry entry = pack(column, length);
	uint32_t start = column_number() ? 0 : atomicAdd(filled, entry.units * TWR_SLICE_ALIGN);
	char *to;

	start = __shfl_sync(WHOLE_WARP, start, 0);
	to = put + TWR_DIRECTORY_BYTES + start;
	for_each_in_body(to, entry,
			 [&](uint32_t at) { vector_at(to + at) = vector_at(warp_tile() + at); });
	entry.start = start / TWR_SLICE_ALIGN;
	entry.check += twr_entry_check(entry, step);
	if (!column_number())
		reinterpret_cast<uint64_t *>(put)[index] = __builtin_bit_cast(uint64_t, entry);
}

/* Like the fetch of a slice, this goes past the cache that might hold an earlier step's put. */
TWR_SHARED uint64_t read_entry(const char *put, uint32_t index)
{
	return __ldcg(reinterpret_cast<const unsigned long long *>(put) + index);
}

/* As twr_unpack_slice(), given what read_entry() found. False if the slice is corrupt. */
TWR_SHARED bool take_slice(column &column, const char *put, uint32_t room, uint64_t found,
			   uint32_t length, uint32_t step)
{
	auto entry = __builtin_bit_cast(twr_slice_entry, found);
	const char *from = put + TWR_DIRECTORY_BYTES + entry.start * TWR_SLICE_ALIGN;
	char *slice = warp_tile() + reinterpret_cast<uintptr_t>(from) % TWR_PIECE_ALIGN;
	uint32_t check = entry.check - twr_entry_check(entry, step);

	if (!twr_entry_fits(entry, length, room))
		return false;
	__syncwarp();
	for_each_in_body(from, entry,
			 [&](uint32_t at) { fetch_vector(vector_at(slice + at), from + at); });
	await_pulls();
	if (twr_entry_is_packed(entry, length)) {
		if (unpack(column, slice, entry.base) != entry.units)
			return false;
	} else {
		column = load_column(slice, length);
		if (entry.base == TWR_UNCHECKED)
			return !check;
	}
	return slice_check(column) == check;
}

#endif /* TWR_COLLECTIVE_CUDA_PACKED_CUH */
