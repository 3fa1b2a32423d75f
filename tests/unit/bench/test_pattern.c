// SPDX-License-Identifier: MIT
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>

#include "bench/pattern.h"

#define COUNT 512
#define CALLS 3

static const uint32_t types[] = { TWR_BF16, TWR_F16, TWR_F32 };

/* From the formats' definitions, in doubles. */
static double value_of(uint32_t type, uint32_t bits)
{
	int fraction_bits = (int)twr_pattern_fraction_bits(type);
	uint32_t sign = 1U << (8 * twr_pattern_width(type) - 1);
	int exponent = (int)((bits & ~sign) >> fraction_bits) - (int)twr_pattern_bias(type);
	double size =
		ldexp(1 + ldexp(bits & ((1U << fraction_bits) - 1), -fraction_bits), exponent);

	if (!(bits & ~sign))
		return 0;
	return bits & sign ? -size : size;
}

static double nearest(uint32_t type, double value)
{
	int digits = (int)twr_pattern_fraction_bits(type) + 1;
	int exponent;
	double fraction = frexp(value, &exponent);

	return ldexp(nearbyint(ldexp(fraction, digits)), exponent - digits);
}

static void rounding_gives_known_bits(void **state)
{
	(void)state;
	assert_int_equal(twr_pattern_round(TWR_BF16, 0x3f808000), 0x3f80); /* a tie, down */
	assert_int_equal(twr_pattern_round(TWR_BF16, 0x3f818000), 0x3f82); /* a tie, up */
	assert_int_equal(twr_pattern_round(TWR_BF16, 0xbfffffff), 0xc000); /* into the exponent */
	assert_int_equal(twr_pattern_round(TWR_F16, 0x3f800000), 0x3c00);
	assert_int_equal(twr_pattern_round(TWR_F16, 0xc0001001), 0xc001);
	assert_int_equal(twr_pattern_round(TWR_F16, 0x38800000), 0x0400); /* the smallest normal */
	assert_int_equal(twr_pattern_round(TWR_F16, 0), 0);
	assert_int_equal(twr_pattern_round(TWR_F32, 0x3f808001), 0x3f808001);
}

static void the_reference_is_the_rounded_sum_of_the_inputs(void **state)
{
	(void)state;
	for (size_t i = 0; i < 3; i++) {
		uint32_t type = types[i];
		unsigned int inexact = 0;

		for (uint32_t seed = 0; seed < 30000; seed++) {
			uint32_t ranks = 2 + seed % 15;
			double sum = 0, exact = 0;

			for (uint32_t rank = 0; rank < ranks; rank++) {
				uint32_t term = twr_pattern_term(type, seed, rank);
				double value = value_of(type, twr_pattern_round(type, term));

				sum = nearest(TWR_F32, sum + value);
				exact += value;
			}
			sum = nearest(type, sum);
			assert_true(value_of(type, twr_pattern_sum(type, seed, ranks)) == sum);
			inexact += sum != exact;
		}
		/* Data that never needed rounding would let an executor round badly. */
		assert_in_range(inexact, 15000, 30000);
	}
}

struct buffers {
	uint32_t in[CALLS][COUNT];
	uint32_t out[CALLS][COUNT];
};

static struct twr_batch batch_on(struct buffers *buffers, uint32_t type, uint32_t chained)
{
	return (struct twr_batch){
		.in = (char *)buffers->in,
		.out = (char *)buffers->out,
		.stride = sizeof(buffers->in[0]),
		.count = COUNT,
		.calls = CALLS,
		.type = type,
		.chained = chained,
		.ranks = 2,
	};
}

static void reduce(const struct twr_batch *batch, uint32_t round)
{
	for (uint32_t call = 0; call < CALLS; call++) {
		for (uint32_t i = 0; i < COUNT; i++) {
			uint32_t seed =
				twr_batch_seed(batch, twr_pattern_key(round, call), call, i);

			twr_pattern_store(batch->type, batch->out + call * batch->stride, i,
					  twr_pattern_sum(batch->type, seed, batch->ranks));
		}
	}
}

static unsigned int wrong(const struct twr_batch *batch, uint32_t round)
{
	unsigned int count = 0;

	for (uint32_t i = 0; i < CALLS * COUNT; i++)
		count += twr_batch_wrong(batch, twr_pattern_key(round, i / COUNT), i / COUNT,
					 i % COUNT);
	return count;
}

static void stale_and_missing_results_are_wrong(void **state)
{
	(void)state;
	for (size_t i = 0; i < 3; i++) {
		struct buffers buffers;
		struct twr_batch batch = batch_on(&buffers, types[i], 0);

		reduce(&batch, 1);
		assert_int_equal(wrong(&batch, 1), 0);
		assert_in_range(wrong(&batch, 2), CALLS * COUNT * 99 / 100, CALLS * COUNT);
		for (uint32_t index = 0; index < COUNT; index++)
			twr_batch_fill(&batch, twr_pattern_key(1, 1), 1, index);
		assert_int_equal(wrong(&batch, 1), COUNT);
	}
}

static void a_chained_call_depends_on_the_one_before(void **state)
{
	struct buffers buffers;
	struct twr_batch batch = batch_on(&buffers, TWR_F32, 1);

	(void)state;
	reduce(&batch, 1);
	assert_int_equal(wrong(&batch, 1), 0);
	buffers.out[0][7] ^= 1;
	assert_int_equal(wrong(&batch, 1), 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rounding_gives_known_bits),
		cmocka_unit_test(the_reference_is_the_rounded_sum_of_the_inputs),
		cmocka_unit_test(stale_and_missing_results_are_wrong),
		cmocka_unit_test(a_chained_call_depends_on_the_one_before),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
