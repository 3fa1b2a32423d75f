// SPDX-License-Identifier: MIT
/* The packed format: what it saves, that it loses nothing, and that it refuses what is corrupt. */
#include <math.h>

#include "../lib/test.h"
#include "collective/protocol/packed.h"

#define VALUES (TWR_SLICE_BYTES / 2)
#define STEP 77

static struct {
	struct twr_slice_entry directory[TWR_DIRECTORY_BYTES / sizeof(struct twr_slice_entry)];
	char body[TWR_SLICE_BYTES];
} put;

static uint32_t draw(void)
{
	static uint64_t state = 1;

	state = state * 6364136223846793005ULL + 1442695040888963407ULL;
	return state >> 32;
}

static void fill_normal(uint16_t *values, float deviation)
{
	for (unsigned int i = 0; i < VALUES; i++) {
		float radius = sqrtf(-2 * logf((float)(draw() | 1) / 0x1p32F));
		float value = deviation * radius * cosf((float)draw() / 0x1p31F * (float)M_PI);
		uint32_t bits;

		memcpy(&bits, &value, sizeof(bits));
		values[i] = bits >> 16;
	}
}

static const char *unpack(uint32_t length, uint32_t step)
{
	static char scratch[TWR_SLICE_BYTES];

	return twr_unpack_slice((char *)&put, sizeof(put.body), 3, scratch, length, step);
}

/* Returns the bytes in the body. */
static uint32_t round_trip(const void *plain, uint32_t length)
{
	uint32_t filled = 0;

	twr_pack_slice((char *)&put, &filled, 3, plain, length, STEP, true);
	assert_non_null(unpack(length, STEP));
	assert_memory_equal(unpack(length, STEP), plain, length);
	return filled;
}

static void values_of_any_scale_shrink(void **state)
{
	uint16_t values[VALUES];

	(void)state;
	for (int power = -400; power < 400; power++) {
		fill_normal(values, exp2f((float)power / 4));
		assert_in_range(round_trip(values, sizeof(values)), 1, sizeof(values) * 3 / 4);
	}
	memset(values, 0, sizeof(values));
	assert_int_equal(round_trip(values, sizeof(values)), TWR_ESCAPES_START);
}

/* Each pattern goes once among its neighbours, where it has a code, and once as an escape. */
static void every_pattern_survives_in_a_packed_slice(void **state)
{
	uint16_t values[VALUES];

	(void)state;
	for (unsigned int first = 0; first < 1 << 16; first += 8) {
		for (unsigned int i = 0; i < VALUES; i++)
			values[i] = first + i % 8;
		assert_true(round_trip(values, sizeof(values)) < sizeof(values));
		for (unsigned int i = 0; i < VALUES; i++)
			values[(i + first / 8) % VALUES] = i < 8 ? first + i : first ^ 0x800;
		assert_true(round_trip(values, sizeof(values)) < sizeof(values));
	}
}

static void noise_and_tails_go_as_they_are(void **state)
{
	char bytes[1 + TWR_SLICE_BYTES];

	(void)state;
	for (unsigned int i = 0; i < sizeof(bytes); i++)
		bytes[i] = (char)draw();
	for (uint32_t length = 1; length <= TWR_SLICE_BYTES; length++)
		assert_int_equal(round_trip(bytes + length % 2, length),
				 twr_slice_units(length) * TWR_SLICE_ALIGN);
}

static void try_each_byte(char *bytes, uint32_t count, const void *plain)
{
	for (uint32_t i = 0; i < 64 * count; i++) {
		char *byte = &bytes[i / 64], was = *byte;
		const char *found;

		*byte = (char)(i % 64 < 8 ? was ^ 1 << i % 8 : (int)draw());
		found = unpack(TWR_SLICE_BYTES, STEP);
		/* The byte may be the same, or in the padding behind the escapes. */
		if (found)
			assert_memory_equal(found, plain, TWR_SLICE_BYTES);
		*byte = was;
	}
}

static void damage(const uint16_t *values)
{
	uint32_t filled = round_trip(values, TWR_SLICE_BYTES);

	try_each_byte((char *)&put.directory[3], sizeof(put.directory[3]), values);
	try_each_byte(put.body, filled, values);
	assert_null(unpack(TWR_SLICE_BYTES, STEP + TWR_SLOTS));
	for (uint32_t kept = filled; kept;) {
		kept -= TWR_SLICE_ALIGN;
		memset(put.body + kept, 0, TWR_SLICE_ALIGN);
		assert_null(unpack(TWR_SLICE_BYTES, STEP));
	}
}

static void no_damage_passes(void **state)
{
	uint16_t values[VALUES];

	(void)state;
	fill_normal(values, 1);
	damage(values);
	for (unsigned int i = 0; i < VALUES; i++)
		values[i] = draw();
	damage(values);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(values_of_any_scale_shrink),
		cmocka_unit_test(every_pattern_survives_in_a_packed_slice),
		cmocka_unit_test(noise_and_tails_go_as_they_are),
		cmocka_unit_test(no_damage_passes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
