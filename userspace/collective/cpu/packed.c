// SPDX-License-Identifier: MIT
/* Packing and unpacking on the CPU, a column at a time. */
#include "collective/protocol/packed.h"

#include <string.h>

#define VECTOR 16U

struct slice {
	uint32_t rows[TWR_SLICE_BYTES / sizeof(uint32_t)];
	uint32_t exponents[TWR_BYTE_ROWS * TWR_COLUMNS];
};

/* Where a column's word @word is in a plain slice. */
static size_t plain_offset(size_t column, size_t word)
{
	return (word / 4 * TWR_COLUMNS + column) * VECTOR;
}

static void load_column(uint32_t *words, const char *plain, uint32_t column)
{
	for (uint32_t word = 0; word < TWR_COLUMN_WORDS; word += 4)
		memcpy(&words[word], plain + plain_offset(column, word), VECTOR);
}

/* Leaves the bytes in the slice @scratch, with zeros behind them. */
static uint32_t check_plain(char *scratch, const char *plain, uint32_t length)
{
	uint32_t words[TWR_COLUMN_WORDS], check = 0;

	memcpy(scratch, plain, length);
	memset(scratch + length, 0, TWR_SLICE_BYTES - length);
	for (uint32_t column = 0; column < TWR_COLUMNS; column++) {
		load_column(words, scratch, column);
		check += twr_column_check(words, column);
	}
	return check;
}

static uint32_t packed_units(const struct slice *slice)
{
	uint32_t bytes = TWR_ESCAPES_START;

	for (uint32_t column = 0; column < TWR_COLUMNS; column++)
		bytes += twr_count_bits(twr_column_escapes(&slice->rows[column]));
	return twr_slice_units(bytes);
}

/* Sets all of @entry but its start, unless the slice would not shrink. */
static void pack(struct slice *slice, struct twr_slice_entry *entry, const char *plain)
{
	uint8_t *escape = (uint8_t *)slice->rows + TWR_ESCAPES_START, base;
	uint32_t words[TWR_COLUMN_WORDS], census = 0, check = 0, units;

	for (uint32_t column = 0; column < TWR_COLUMNS; column++) {
		load_column(words, plain, column);
		census += twr_column_split(words, &slice->rows[column], &slice->exponents[column]);
		check += twr_column_check(words, column);
	}
	base = twr_slice_base(census);
	for (uint32_t column = 0; column < TWR_COLUMNS; column++)
		twr_column_encode(&slice->rows[column], &slice->exponents[column], base);
	units = packed_units(slice);
	if (units >= entry->units)
		return;
	memset(escape, 0, units * TWR_SLICE_ALIGN - TWR_ESCAPES_START);
	for (uint32_t column = 0; column < TWR_COLUMNS; column++)
		for (uint32_t left = twr_column_escapes(&slice->rows[column]); left;
		     left &= left - 1)
			*escape++ = *twr_first_escape(&slice->exponents[column], left);
	*entry = (struct twr_slice_entry){ entry->start, units, base, check };
}

void twr_pack_slice(char *put, uint32_t *filled, uint32_t index, const char *plain, uint32_t length,
		    uint32_t step, bool squeeze)
{
	struct twr_slice_entry entry = { *filled / TWR_SLICE_ALIGN, twr_slice_units(length),
					 squeeze ? 0 : TWR_UNCHECKED, 0 };
	char *to = put + TWR_DIRECTORY_BYTES + *filled;
	struct slice slice;

	if (squeeze && length == TWR_SLICE_BYTES)
		pack(&slice, &entry, plain);
	if (twr_entry_is_packed(entry, length))
		memcpy(to, slice.rows, (size_t)entry.units * TWR_SLICE_ALIGN);
	else if (squeeze)
		entry.check = check_plain(to, plain, length);
	else
		memcpy(to, plain, length);
	entry.check += twr_entry_check(entry, step);
	memcpy(put + index * sizeof(entry), &entry, sizeof(entry));
	*filled += entry.units * TWR_SLICE_ALIGN;
}

/* Returns the columns' checks. */
static uint32_t unpack(char *plain, struct slice *slice, uint8_t base)
{
	const uint8_t *escape = (uint8_t *)slice->rows + TWR_ESCAPES_START;
	uint32_t words[TWR_COLUMN_WORDS], check = 0;

	for (uint32_t column = 0; column < TWR_COLUMNS; column++)
		twr_column_decode(&slice->rows[column], &slice->exponents[column], base);
	for (uint32_t column = 0; column < TWR_COLUMNS; column++) {
		for (uint32_t left = twr_column_escapes(&slice->rows[column]); left;
		     left &= left - 1)
			*twr_first_escape(&slice->exponents[column], left) = *escape++;
		twr_column_join(words, &slice->rows[column], &slice->exponents[column]);
		check += twr_column_check(words, column);
		for (uint32_t word = 0; word < TWR_COLUMN_WORDS; word += 4)
			memcpy(plain + plain_offset(column, word), &words[word], VECTOR);
	}
	return check;
}

/* The peer can write to @put at any time, so whatever decides an address is read only once. */
const char *twr_unpack_slice(const char *put, uint32_t room, uint32_t index, char *scratch,
			     uint32_t length, uint32_t step)
{
	struct twr_slice_entry entry = ((const volatile struct twr_slice_entry *)put)[index];
	uint32_t check = entry.check - twr_entry_check(entry, step);
	struct slice slice;

	if (!twr_entry_fits(entry, length, room))
		return NULL;
	put += TWR_DIRECTORY_BYTES + entry.start * TWR_SLICE_ALIGN;
	if (!twr_entry_is_packed(entry, length) && entry.base == TWR_UNCHECKED)
		return check ? NULL : put;
	if (!twr_entry_is_packed(entry, length))
		return check == check_plain(scratch, put, length) ? scratch : NULL;
	memcpy(slice.rows, put, (size_t)entry.units * TWR_SLICE_ALIGN);
	if (packed_units(&slice) != entry.units || unpack(scratch, &slice, entry.base) != check)
		return NULL;
	return scratch;
}
