// SPDX-License-Identifier: MIT
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/format.h"
#include "watch/journal.h"

static struct twr_journal journal;
static struct twr_look look;
static char said[1024]; /* a letter for each line: W or F as raised, c as cleared */

static void say(const struct twr_alert *alert, bool raised)
{
	twr_append(said, sizeof(said), "%c", !raised ? 'c' : alert->fault.value ? 'F' : 'W');
}

static int start(void **state)
{
	journal = (struct twr_journal){ .say = say };
	look = (struct twr_look){ 0 };
	*said = '\0';
	return 0;
}

static void see(struct twr_alerts *alerts, const char *id, bool fault)
{
	struct twr_alert alert = { .fault = twr_number(fault) };

	twr_state(alert.id, "%s", id);
	twr_alerts_add(alerts, &alert);
}

static uint64_t note(uint64_t now)
{
	uint64_t next = twr_journal_note(&journal, &look, now);

	look = (struct twr_look){ 0 };
	return next;
}

static enum twr_health health(void)
{
	struct twr_alerts alerts = { 0 };

	twr_journal_alerts(&journal, &alerts);
	return twr_alerts_health(&alerts);
}

static void a_change_is_said_once_and_so_is_a_turn_for_the_worse(void **state)
{
	for (uint64_t s = 0; s < 300; s++) {
		if (s < 200)
			see(&look.own, "memory-low", s >= 50 && s % 2);
		note(1000 * s);
	}
	assert_string_equal(said, "WFc");
	assert_int_equal(note(400000), UINT64_MAX);
}

static void a_blip_is_not_said_and_is_not_green(void **state)
{
	see(&look.own, "rail-down", false);
	assert_int_equal(note(100), 100 + TWR_RAISE_MS);
	assert_int_equal(health(), TWR_HEALTH_UNKNOWN);
	note(100 + TWR_RAISE_MS);
	assert_int_equal(health(), TWR_HEALTH_GOOD);
	assert_string_equal(said, "");
}

static void a_day_of_flapping_is_a_few_lines_and_health_follows_it(void **state)
{
	for (uint64_t s = 0; s < 86400 + 3600; s += 5) {
		bool broken = s < 86400 && s / 30 % 2;

		if (broken)
			see(&look.own, "no-carrier", true);
		note(1000 * s);
		assert_int_equal(health() != TWR_HEALTH_GOOD, broken);
	}
	assert_string_equal(said, "FcFcFc");
}

static void what_a_look_cannot_see_is_not_cleared(void **state)
{
	see(&look.own, "gpu-throttled", true);
	see(&look.shared, "nic-throttled", true);
	for (uint64_t s = 0; s < 100; s++) {
		look.gpu_idle = look.shared_stands = s > 0;
		note(1000 * s);
	}
	assert_string_equal(said, "FF");
	note(100000);
	note(100000 + TWR_CLEAR_MS);
	assert_string_equal(said, "FFcc");
}

static void a_fault_finds_room_among_any_number_of_warnings(void **state)
{
	for (int i = 0; i < 2 * TWR_MAX_ALERTS; i++)
		see(&look.own, (char[]){ (char)('0' + i), 0 }, false);
	see(&look.own, "pcie-errors", true);
	see(&look.own, "pcie-errors", true);
	assert_int_equal(look.own.list.count, TWR_MAX_ALERTS);
	assert_string_equal(look.own.list.at[0].id.text, "pcie-errors");
	assert_string_equal(look.own.list.at[1].id.text, "0");
}

static void only_a_slow_probe_brings_in_the_peers(void **state)
{
	static struct twr_facts facts = { .halves.count = 1, .rails.count = 1 };
	struct twr_speed_facts *speed = &facts.rails.at[0].speed;

	facts.daemon.half_mbit = twr_number(109000);
	assert_false(twr_look_needs_peers(&facts));
	speed->brief = speed->sure = twr_number(1);
	speed->kbit = twr_number(50000000);
	assert_false(twr_look_needs_peers(&facts));
	speed->kbit = twr_number(13000000);
	assert_true(twr_look_needs_peers(&facts));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_change_is_said_once_and_so_is_a_turn_for_the_worse, start),
		cmocka_unit_test_setup(a_blip_is_not_said_and_is_not_green, start),
		cmocka_unit_test_setup(a_day_of_flapping_is_a_few_lines_and_health_follows_it,
				       start),
		cmocka_unit_test_setup(what_a_look_cannot_see_is_not_cleared, start),
		cmocka_unit_test_setup(a_fault_finds_room_among_any_number_of_warnings, start),
		cmocka_unit_test(only_a_slow_probe_brings_in_the_peers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
