// SPDX-License-Identifier: MIT
/* How set-up gives out the cluster addresses. */
#include "base/format.h"
#include "world.h"

#define NODE(n) (&world.site.nodes[n])

static uint32_t number(const char *text)
{
	struct twr_prefix address = prefix("%s", text);

	return twr_ipv4_number(&address);
}

static void on_a_switch(unsigned int count)
{
	world_begin(count);
	world_switch(0, 1);
	for (unsigned int i = 0; i < count; i++)
		NODE(i)->takes_address = true;
}

static void member(unsigned int node, const char *address)
{
	NODE(node)->cluster = 1;
	NODE(node)->address = number(address);
}

static void assert_addresses(const char *wanted)
{
	char found[256] = "";

	assert_ok(world_plan());
	for (unsigned int i = 0; i < world.site.count; i++)
		twr_extend(found, "%s%s", i ? " " : "", TWR_IPV4(world.plan.addresses[i]));
	assert_string_equal(found, wanted);
}

static void a_second_plan_is_empty_unless_a_sysctl_is_lost(void **state)
{
	on_a_switch(2);
	assert_addresses("10.214.0.1 10.214.0.2");
	world_apply();
	assert_addresses("10.214.0.1 10.214.0.2");
	assert_true(twr_setup_plan_is_empty(&world.plan, &world.site));
	half_of(1, B)->announces_any = true;
	assert_false(twr_setup_plan_is_empty(&world.plan, &world.site));
}

static void they_keep_clear_of_every_network(void **state)
{
	on_a_switch(2);
	twr_survey_add_network(NODE(1), prefix("10.214.0.0/23"), false);
	twr_survey_add_network(NODE(0), prefix("10.214.2.53/32"), true);
	give(1, A1, prefix("10.214.3.9/24"), TWR_FROM_FILE);
	assert_addresses("10.214.4.1 10.214.4.2");
	twr_survey_add_network(NODE(0), prefix("10.0.0.0/8"), false);
	assert_addresses("192.168.215.1 192.168.215.2");
}

static void a_newcomer_takes_no_address_of_a_member(void **state)
{
	on_a_switch(3);
	NODE(0)->address = number("10.214.7.1");
	member(1, "10.214.7.3");
	member(2, "10.214.7.1");
	NODE(1)->peers[NODE(1)->peer_count++] = (struct twr_survey_peer){
		.name = "off", .joined = true, .address = number("10.214.7.2")
	};
	assert_addresses("10.214.7.4 10.214.7.3 10.214.7.1");
	NODE(0)->address = number("10.214.0.1");
	assert_addresses("10.214.7.4 10.214.7.3 10.214.7.1");
}

static void a_member_that_is_off_does_not_choose_the_subnet(void **state)
{
	on_a_switch(2);
	member(0, "10.214.1.1");
	member(1, "10.214.1.2");
	for (unsigned int node = 0; node < 2; node++)
		NODE(node)->peers[NODE(node)->peer_count++] = (struct twr_survey_peer){
			.name = "off", .joined = true, .address = number("198.51.100.3")
		};
	assert_addresses("10.214.1.1 10.214.1.2");
}

static void they_move_from_a_network_that_a_node_has_gained(void **state)
{
	on_a_switch(2);
	member(0, "10.214.0.1");
	member(1, "10.214.0.2");
	twr_survey_add_network(NODE(1), prefix("10.214.0.0/24"), true);
	assert_addresses("10.214.0.1 10.214.0.2");
	twr_survey_add_network(NODE(1), prefix("10.214.0.128/25"), false);
	assert_addresses("10.214.1.1 10.214.1.2");
	assert_holds(world.plan.notes.at[0], "10.214.0.0/24 overlaps");
}

static void new_subnets_of_halves_keep_clear_of_them(void **state)
{
	on_a_switch(2);
	member(0, "10.213.0.1");
	assert_addresses("10.213.0.1 10.213.0.2");
}

static void an_older_release_and_no_address_get_none(void **state)
{
	on_a_switch(3);
	NODE(1)->takes_address = false;
	assert_addresses("10.214.0.1 0.0.0.0 10.214.0.2");
	assert_holds(world.plan.notes.at[0], "spark1 gets no cluster address");
	world.site.no_address = true;
	assert_addresses("0.0.0.0 0.0.0.0 0.0.0.0");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_second_plan_is_empty_unless_a_sysctl_is_lost),
		cmocka_unit_test(they_keep_clear_of_every_network),
		cmocka_unit_test(a_newcomer_takes_no_address_of_a_member),
		cmocka_unit_test(a_member_that_is_off_does_not_choose_the_subnet),
		cmocka_unit_test(they_move_from_a_network_that_a_node_has_gained),
		cmocka_unit_test(new_subnets_of_halves_keep_clear_of_them),
		cmocka_unit_test(an_older_release_and_no_address_get_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
