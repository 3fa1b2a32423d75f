// SPDX-License-Identifier: MIT
#include "base/cores.h"
#include "tree.h"

static uint32_t fastest_of(uint32_t allowed)
{
	uint32_t left = 0;
	cpu_set_t cores;

	CPU_ZERO(&cores);
	for (int cpu = 0; cpu < 32; cpu++)
		if (allowed >> cpu & 1)
			CPU_SET(cpu, &cores);
	twr_fast_cores(&cores, at(""));
	for (int cpu = 0; cpu < 32; cpu++)
		left |= (uint32_t) !!CPU_ISSET(cpu, &cores) << cpu;
	return left;
}

static void the_poller_gets_the_fastest_that_it_may_use(void **state)
{
	assert_int_equal(fastest_of(0xfffff), 0xfffff);
	for (int cpu = 0; cpu < 20; cpu++) {
		const char *capacity = cpu % 10 < 5 ? "725\n" : cpu < 10 ? "997\n" : "1024\n";
		char file[32];

		snprintf(file, sizeof(file), "cpu%d/cpu_capacity", cpu);
		put(file, capacity, strlen(capacity));
	}
	assert_int_equal(fastest_of(0xfffff), 0xf83e0);
	assert_int_equal(fastest_of(0x0003f), 0x00020);
	assert_int_equal(fastest_of(0x0000f), 0x0000f);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_poller_gets_the_fastest_that_it_may_use),
	};

	return cmocka_run_group_tests(tests, make_tree, remove_tree);
}
