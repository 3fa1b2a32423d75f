/* SPDX-License-Identifier: MIT */
/*
 * Packed staging, which sends bf16 in about 0.72 of its bytes and loses no bit. Signs and mantissas
 * are as good as random, but most exponents lie close together.
 *
 * A piece is cut into slices of 1,024 values. A put is a directory, with an entry for each slice of
 * each cell, and then a body that holds the slices in any order. A slice that is cut short, or would
 * not shrink, is there as it is. Any other is 11 rows of 32 words, and then its escapes:
 *
 *	rows 0 to 7	a byte for each value: its sign and mantissa
 *	rows 8 to 10	a bit each of its code: the exponent less the slice's base, or 7 for an escape
 *	escapes		a byte for each code of 7: the exponent, by column and then by the code's bit
 *
 * Column n has the slice's 16-byte vectors n, n + 32, n + 64 and n + 96. A GPU gives each column to
 * a thread of a warp, and a CPU takes them in turn. Both use the functions here, which work on the
 * four bytes of a word at once.
 */
#ifndef TWR_PACKED_H
#define TWR_PACKED_H

#include "plan.h"

#define TWR_SLICE_BYTES 2048U
#define TWR_SLICE_ALIGN 32U /* of a slice's start and length in a body */
#define TWR_DIRECTORY_BYTES 256U

#define TWR_COLUMNS 32U
#define TWR_COLUMN_WORDS 16U /* when it is plain */
#define TWR_BYTE_ROWS 8U /* hold a byte for each value */
#define TWR_CODE_BITS 3U
#define TWR_ESCAPES_START ((TWR_BYTE_ROWS + TWR_CODE_BITS) * TWR_COLUMNS * 4)

#define TWR_EACH_BYTE(byte) ((byte)*0x01010101U)

/* The entry's check leaves the columns out. */
#define TWR_UNCHECKED 1U

struct twr_slice_entry {
	uint16_t start; /* in the body, in units of TWR_SLICE_ALIGN */
	uint8_t units; /* its length */
	uint8_t base; /* in a slice that is not packed, zero or TWR_UNCHECKED */
	uint32_t
		check; /* twr_entry_check() plus each twr_column_check(), with zeros past the end */
} __attribute__((aligned(8)));

/* What packed calls would have put unpacked, and what they did put, in bytes. */
struct twr_savings {
	uint64_t plain, wire;
};

TWR_SHARED uint32_t twr_slice_units(uint32_t bytes)
{
	return (bytes + TWR_SLICE_ALIGN - 1) / TWR_SLICE_ALIGN;
}

/* The place in a directory of the slice that is @skip bytes into @cell. */
TWR_SHARED uint32_t twr_entry_index(const struct twr_plan *plan, uint32_t cell, uint32_t skip)
{
	return (cell * plan->piece + skip) / TWR_SLICE_BYTES;
}

/* With the number of the @step in it, an entry that an earlier put left behind does not pass. */
TWR_SHARED uint32_t twr_entry_check(struct twr_slice_entry entry, uint32_t step)
{
	return (entry.start | entry.units << 16 | (uint32_t)entry.base << 24) * 0x9e3779b1U +
	       step * 0x85ebca6bU + 1;
}

TWR_SHARED bool twr_entry_is_packed(struct twr_slice_entry entry, uint32_t length)
{
	return entry.units != twr_slice_units(length);
}

/* Whether a peer's @entry can be that of @length plain bytes, in a body of at most @room. */
TWR_SHARED bool twr_entry_fits(struct twr_slice_entry entry, uint32_t length, uint32_t room)
{
	uint32_t bytes = entry.units * TWR_SLICE_ALIGN;

	return entry.start * TWR_SLICE_ALIGN + bytes <= room &&
	       (!twr_entry_is_packed(entry, length) ||
		(length == TWR_SLICE_BYTES && bytes >= TWR_ESCAPES_START && bytes < length));
}

/* Each step is one to one, so a change to any one word shows. */
TWR_SHARED uint32_t twr_column_check(const uint32_t *words, uint32_t column)
{
	uint32_t check = column;

	for (uint32_t i = 0; i < TWR_COLUMN_WORDS; i++)
		check = ((check << 15 | check >> 17) ^ words[i]) * 0xc2b2ae35U;
	return (check ^ check >> 15) * 0x85ebca6bU;
}

/* The bits of @yes where @mask is set, and those of @no elsewhere. */
TWR_SHARED uint32_t twr_blend(uint32_t mask, uint32_t yes, uint32_t no)
{
	return (yes & mask) | (no & ~mask);
}

/* The low bit of each byte says whether that byte of @word is at least @least, from 1 to 128. */
TWR_SHARED uint32_t twr_bytes_from(uint32_t word, uint32_t least)
{
	return (((word & TWR_EACH_BYTE(127)) + TWR_EACH_BYTE(128 - least)) | word) >> 7 &
	       TWR_EACH_BYTE(1);
}

/* Adds @byte to each byte of @word, modulo 256. */
TWR_SHARED uint32_t twr_add_to_bytes(uint32_t word, uint8_t byte)
{
	uint32_t each = TWR_EACH_BYTE(byte);

	return ((word & TWR_EACH_BYTE(127)) + (each & TWR_EACH_BYTE(127))) ^
	       ((word ^ each) & TWR_EACH_BYTE(128));
}

/*
 * From here on, @column points into the first row of a packed slice, and @exponents to the same
 * place in TWR_BYTE_ROWS rows of scratch.
 *
 * Packing begins here. Returns the sum of the exponents, and from bit 20 the count of those that
 * are not zero.
 */
TWR_SHARED uint32_t twr_column_split(const uint32_t *words, uint32_t *column, uint32_t *exponents)
{
	uint32_t sums = 0, counts = 0;

	for (uint32_t row = 0; row < TWR_BYTE_ROWS; row++, words += 2) {
		uint32_t a = words[0], b = words[1], at = row * TWR_COLUMNS;
		uint32_t four = twr_blend(0x00ff00ff, a >> 7, b << 1);

		column[at] = twr_blend(TWR_EACH_BYTE(127), twr_blend(0x00ff00ff, a, b << 8),
				       twr_blend(0x00ff00ff, a >> 8, b));
		exponents[at] = four;
		sums += (four & 0x00ff00ff) + (four >> 8 & 0x00ff00ff);
		counts += twr_bytes_from(four, 1);
	}
	return sums * 0x10001 >> 16 | counts * TWR_EACH_BYTE(1) >> 24 << 20;
}

/*
 * The codes are centred on the mean exponent, unless most values are zero. @census is the sum of all
 * twr_column_split().
 */
TWR_SHARED uint8_t twr_slice_base(uint32_t census)
{
	uint32_t count = census >> 20;

	return count < TWR_SLICE_BYTES / 4 ? 0 : (census & 0xfffff) / count - 3;
}

TWR_SHARED void twr_column_encode(uint32_t *column, const uint32_t *exponents, uint8_t base)
{
	uint32_t planes[TWR_CODE_BITS] = { 0 };

	for (uint32_t row = 0, at = 0; row < TWR_BYTE_ROWS; row++, at += TWR_COLUMNS) {
		uint32_t codes = twr_add_to_bytes(exponents[at], -base);

		codes |= twr_bytes_from(codes, 7) * 7;
		for (uint32_t bit = 0; bit < TWR_CODE_BITS; bit++)
			planes[bit] |= (codes >> bit & TWR_EACH_BYTE(1)) << row;
	}
	for (uint32_t bit = 0; bit < TWR_CODE_BITS; bit++)
		column[(TWR_BYTE_ROWS + bit) * (size_t)TWR_COLUMNS] = planes[bit];
}

TWR_SHARED uint32_t twr_column_plane(const uint32_t *column, uint32_t bit)
{
	return column[(TWR_BYTE_ROWS + bit) * (size_t)TWR_COLUMNS];
}

/* A bit for each of the column's values that has an escape. */
TWR_SHARED uint32_t twr_column_escapes(const uint32_t *column)
{
	return twr_column_plane(column, 0) & twr_column_plane(column, 1) &
	       twr_column_plane(column, 2);
}

/* The exponent of the value that has the lowest bit in @escapes. */
TWR_SHARED uint8_t *twr_first_escape(uint32_t *exponents, uint32_t escapes)
{
	uint32_t bit = twr_count_bits((escapes - 1) & ~escapes);

	return (uint8_t *)&exponents[bit % TWR_BYTE_ROWS * (size_t)TWR_COLUMNS] +
	       bit / TWR_BYTE_ROWS;
}

/* Unpacking begins here. The caller then fills in the escapes. */
TWR_SHARED void twr_column_decode(const uint32_t *column, uint32_t *exponents, uint8_t base)
{
	uint32_t planes[TWR_CODE_BITS];

	for (uint32_t bit = 0; bit < TWR_CODE_BITS; bit++)
		planes[bit] = twr_column_plane(column, bit);
	for (uint32_t row = 0, at = 0; row < TWR_BYTE_ROWS; row++, at += TWR_COLUMNS) {
		uint32_t codes = 0;

		for (uint32_t bit = 0; bit < TWR_CODE_BITS; bit++)
			codes |= (planes[bit] >> row & TWR_EACH_BYTE(1)) << bit;
		exponents[at] = twr_add_to_bytes(codes, base);
	}
}

TWR_SHARED void twr_column_join(uint32_t *words, const uint32_t *column, const uint32_t *exponents)
{
	for (uint32_t row = 0, at = 0; row < TWR_BYTE_ROWS; row++, at += TWR_COLUMNS, words += 2) {
		uint32_t rest = column[at], four = exponents[at];

		words[0] = twr_blend(0x7f807f80, four << 7, twr_blend(0x00ff00ff, rest, rest << 8));
		words[1] = twr_blend(0x7f807f80, four >> 1, twr_blend(0x00ff00ff, rest >> 8, rest));
	}
}

/*
 * cpu/packed.c. Writes @length bytes of @plain into the body of @put, behind the @filled bytes that
 * are there and in the room of a whole slice, and enters them at @index. Unless it may @squeeze, it only copies them.
 */
void twr_pack_slice(char *put, uint32_t *filled, uint32_t index, const char *plain, uint32_t length,
		    uint32_t step, bool squeeze);
/* Returns the plain bytes, which are in @put or in the slice @scratch, or NULL if they are corrupt. */
const char *twr_unpack_slice(const char *put, uint32_t room, uint32_t index, char *scratch,
			     uint32_t length, uint32_t step);

#endif /* TWR_PACKED_H */
