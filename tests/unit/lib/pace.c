// SPDX-License-Identifier: MIT
#include "lib/pace.h"

#include "base/memory.h"
#include "test.h"

/* Five bytes a nanosecond. */
static const struct twr_pace pace = { .mbit_s = 40000, .latency_us = 7 };

static void puts_queue_and_their_latencies_overlap(void **state)
{
	uint64_t free_ns = 0;

	(void)state;
	for (uint64_t put = 1; put <= 100; put++)
		assert_int_equal(twr_pace_book(pace, &free_ns, 500, 5000), 500 + put * 1000 + 7000);
}

static void an_idle_wire_saves_nothing_up(void **state)
{
	uint64_t free_ns = 1000;

	(void)state;
	assert_int_equal(twr_pace_book(pace, &free_ns, 900000, 5001), 900000 + 1001 + 7000);
}

static void a_bare_signal_pays_only_the_latency(void **state)
{
	uint64_t free_ns = 900000;

	(void)state;
	assert_int_equal(twr_pace_book(pace, &free_ns, 500, 0), 500 + 7000);
	assert_int_equal(free_ns, 900000);
}

static void only_a_rate_and_a_latency_in_range_are_taken(void **state)
{
	static const char *const bad[] = { "",	  "9",	   "1000001",  "5G",	 "-40",	  ",5",
					   "40,", "40,-1", "40,10001", "40,1.5", "40,1,1" };
	struct twr_pace read;

	(void)state;
	assert_ok(twr_pace_parse(&read, "40000,7"));
	assert_memory_equal(&read, &pace, sizeof(pace));
	assert_ok(twr_pace_parse(&read, "10"));
	assert_int_equal(read.latency_us, 0);
	twr_for_each(text, bad, TWR_LENGTH(bad))
		assert_refused(twr_pace_parse(&read, *text), EINVAL, "is not MBIT or MBIT,US");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(puts_queue_and_their_latencies_overlap),
		cmocka_unit_test(an_idle_wire_saves_nothing_up),
		cmocka_unit_test(a_bare_signal_pays_only_the_latency),
		cmocka_unit_test(only_a_rate_and_a_latency_in_range_are_taken),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
