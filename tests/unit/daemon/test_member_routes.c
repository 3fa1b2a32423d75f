// SPDX-License-Identifier: MIT
/* The routes between cluster addresses, followed from node to node as a packet would. */
#include <string.h>

#include "daemon/core/member_routes.h"
#include "net.h"

#define ADDRESS(host) (0x0ad60001U + (host))
#define LOST (-1)

static void give_addresses(void)
{
	for (unsigned int i = 0; i < net.count; i++) {
		HOST(i)->node.address = ADDRESS(i);
		host_rescan(HOST(i));
	}
	net_run(2000);
}

/* It has no hops if there is no route. */
static struct twr_member_route route(unsigned int from, unsigned int to)
{
	static struct twr_routing routing;

	twr_member_routes_choose(&HOST(from)->node, &routing);
	twr_for_each(found, routing.routes, routing.count) {
		if (found->to == ADDRESS(to))
			return *found;
	}
	return (struct twr_member_route){ 0 };
}

/* Returns a mask of the hosts on the way, or LOST. A half's address is 10.0.PLACE.HOST. */
static int follow(unsigned int at, unsigned int to)
{
	int seen = 1 << at;

	while (at != to) {
		struct twr_member_route next = route(at, to);

		if (!next.count)
			return LOST;
		assert_int_equal(next.count, 2);
		assert_int_equal(next.hops[1].via, next.hops[0].via + 0x100);
		at = next.hops[0].via & 0xff;
		assert_false(seen >> at & 1);
		seen |= 1 << at;
	}
	return seen;
}

/* The way back must be the same, or a strict rp_filter drops the packet. */
static void assert_all_reach_all(int longest)
{
	for (unsigned int a = 0; a < net.count; a++) {
		for (unsigned int b = 0; b < a; b++) {
			assert_int_not_equal(follow(a, b), LOST);
			assert_int_equal(follow(a, b), follow(b, a));
			assert_true(__builtin_popcount(follow(a, b)) - 1 <= longest);
		}
	}
}

static void a_ring_goes_the_short_way_and_round_a_pulled_cable(void **state)
{
	for (int count = 3; count <= 8; count++) {
		net_ring(count, count);
		give_addresses();
		assert_all_reach_all(count / 2);
		host_plug(HOST(0), 0, 0);
		host_plug(HOST(1), 1, 0);
		net_run(500);
		assert_all_reach_all(count - 1);
		assert_int_equal(follow(0, 1), (1 << count) - 1);
		net_cable_ring();
		net_run(5000);
		assert_all_reach_all(count / 2);
	}
}

static void routes_go_round_a_cable_until_it_has_addresses(void **state)
{
	struct twr_ports addressed;

	net_ring(5, 1);
	addressed = HOST(0)->ports;
	memset(HOST(0)->ports.halves[0].gids[TWR_GID_IPV4].raw, 0, TWR_GID_SIZE);
	memset(HOST(0)->ports.halves[1].gids[TWR_GID_IPV4].raw, 0, TWR_GID_SIZE);
	give_addresses();
	net_run(5000);
	assert_int_equal(__builtin_popcount(ask_up(HOST(0), HOST(1))), 2);
	assert_all_reach_all(4);
	assert_int_equal(follow(0, 1), 0x1f);
	HOST(0)->ports = addressed;
	host_rescan(HOST(0));
	net_run(5000);
	assert_all_reach_all(2);
}

static void a_switch_has_direct_routes(void **state)
{
	net_switch(4, 1);
	give_addresses();
	assert_all_reach_all(1);
}

static void a_stopped_daemon_is_reached_by_its_neighbours_and_passed_by(void **state)
{
	net_ring(4, 1);
	give_addresses();
	host_stop(HOST(1));
	net_run(10000);
	assert_int_equal(follow(0, 1), 0x3);
	assert_int_equal(follow(0, 2), 0xd);
	assert_int_equal(follow(3, 1), LOST);
}

static void a_member_with_no_address_or_a_foreign_one_carries_nothing(void **state)
{
	const uint32_t addresses[] = { 0, 0xc0a80101, ADDRESS(0) };
	struct twr_routing routing;

	net_ring(5, 1);
	give_addresses();
	twr_for_each(address, addresses, TWR_LENGTH(addresses)) {
		HOST(1)->node.address = *address;
		host_rescan(HOST(1));
		net_run(2000);
		assert_int_equal(follow(0, 2), 0x1d);
		assert_int_equal(follow(2, 0), 0x1d);
		twr_member_routes_choose(&HOST(2)->node, &routing);
		assert_int_equal(routing.count, 3);
		assert_false(ask_status(HOST(2), 0)->peers[1].routed);
	}
}

static void the_address_of_a_member_that_is_off_is_remembered(void **state)
{
	net_switch(2, 1);
	give_addresses();
	host_stop(HOST(1));
	host_stop(HOST(0));
	host_start(HOST(0));
	net_run(1000);
	assert_int_equal(ask_status(HOST(0), 0)->peers[0].address, ADDRESS(1));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		net_test(a_ring_goes_the_short_way_and_round_a_pulled_cable),
		net_test(routes_go_round_a_cable_until_it_has_addresses),
		net_test(a_switch_has_direct_routes),
		net_test(a_stopped_daemon_is_reached_by_its_neighbours_and_passed_by),
		net_test(a_member_with_no_address_or_a_foreign_one_carries_nothing),
		net_test(the_address_of_a_member_that_is_off_is_remembered),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
