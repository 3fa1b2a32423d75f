// SPDX-License-Identifier: MIT
/* The map, and frames that cross it. */
#include <string.h>

#include "net.h"

static const char *topology(unsigned int host)
{
	return ask_status(HOST(host), 0)->topology;
}

static void pull(int segment)
{
	for (unsigned int end = 0; end < 2 * net.count; end++) {
		if (HOST(end / 2)->segments[end % 2] == segment)
			host_plug(HOST(end / 2), end % 2, 0);
	}
}

/* Every member's map has two ports on one segment exactly if they are. */
static void assert_maps_match_the_cables(void)
{
	for (unsigned int host = 0; host < net.count; host++) {
		const struct twr_map *map = ask_map(HOST(host));

		assert_int_equal(map->count, net.count);
		assert_int_equal(map->self, host);
		for (unsigned int a = 0; a < 2 * net.count; a++) {
			int real = HOST(a / 2)->segments[a % 2];
			unsigned int mapped = map->nodes[a / 2].segments[a % 2];

			for (unsigned int b = 0; b < a - a % 2; b++)
				assert_int_equal(
					mapped && mapped == map->nodes[b / 2].segments[b % 2],
					real && real == HOST(b / 2)->segments[b % 2]);
		}
	}
}

static void a_ring_of_any_size_is_mapped_however_it_is_cabled(void **state)
{
	for (unsigned int count = 3; count <= 9; count++) {
		net_create(count, count);
		for (unsigned int i = 0; i < count; i++) {
			unsigned int ahead = net_random(2);

			host_plug(HOST(i), ahead, (int)i + 1);
			host_plug(HOST(i), !ahead, (int)((i + count - 1) % count) + 1);
		}
		net_join();
		net_converge(count, 2);
		assert_maps_match_the_cables();
		assert_string_equal(topology(count - 1), "ring");
		for (unsigned int to = 1; to < count; to++) {
			assert_int_equal(ask_status(HOST(0), 0)->peers[to - 1].hops,
					 to < count - to ? to : count - to);
			assert_true(host_reaches(HOST(0), HOST(to)));
		}
	}
}

static void other_shapes_are_mapped_and_named(void **state)
{
	static const struct {
		const char *topology;
		int segments[8];
		unsigned int links, rails;
	} shapes[] = {
		{ "switch", { 1, 0, 0, 1, 1, 0, 1, 0 }, 6, 2 },
		{ "switch", { 1, 1, 1, 1, 1, 1, 1, 1 }, 6, 4 },
		{ "switch", { 1, 2, 2, 1, 1, 2, 1, 2 }, 6, 4 },
		{ "line", { 1, 0, 1, 2, 2, 3, 3, 0 }, 3, 2 },
		{ "mixed", { 1, 0, 1, 0, 1, 2, 2, 0 }, 4, 2 },
	};

	for (unsigned int i = 0; i < sizeof(shapes) / sizeof(*shapes); i++) {
		net_create(4, i);
		for (unsigned int end = 0; end < 8; end++)
			host_plug(HOST(end / 2), end % 2, shapes[i].segments[end]);
		net_join();
		net_converge(shapes[i].links, shapes[i].rails);
		assert_maps_match_the_cables();
		assert_string_equal(topology(3), shapes[i].topology);
		assert_true(host_reaches(HOST(0), HOST(3)));
	}
}

static void frames_go_the_other_way_when_a_cable_or_a_daemon_goes(void **state)
{
	net_ring(6, 1);
	pull(1);
	net_run(200);
	assert_true(host_reaches(HOST(0), HOST(1)));
	assert_true(host_reaches(HOST(2), HOST(0)));
	assert_string_equal(topology(4), "line");
	assert_int_equal(ask_status(HOST(0), 0)->peers[0].hops, 5);

	net_cable_ring();
	assert_in_range(net_converge(6, 2), 0, 1000);
	host_stop(HOST(1));
	net_run(4000);
	assert_true(host_reaches(HOST(0), HOST(2)));
	assert_mentions(ask_status(HOST(4), 0)->peers[1].note, "out of reach");
	net_run(5000);
	assert_mentions(ask_status(HOST(4), 0)->peers[1].note, "not heard");

	host_start(HOST(1));
	net_run(1000);
	assert_true(host_reaches(HOST(4), HOST(1)));
	assert_true(host_reaches(HOST(1), HOST(4)));
	assert_string_equal(ask_status(HOST(4), 0)->peers[1].note, "");
}

static void a_rename_reaches_every_member(void **state)
{
	net_ring(6, 1);
	twr_print(HOST(3)->name, "far");
	host_rescan(HOST(3));
	net_run(1500);
	for (unsigned int host = 0; host < 6; host++)
		assert_int_equal(twr_map_find(ask_map(HOST(host)), "far"), 0);
	assert_string_equal(host_module_peer(HOST(0), HOST(3))->name, "far");
}

static void a_renamed_device_gets_its_rail_back(void **state)
{
	for (uint64_t seed = 1; seed <= 4; seed++) {
		net_switch(2, seed);
		twr_print(HOST(1)->ports.halves[1].device, "rocep2");
		host_rescan(HOST(1));
		net_run(2000);
		assert_int_equal(ask_up(HOST(0), HOST(1)), 3);
		assert_string_equal(ask_status(HOST(0), 0)->peers[0].rails[1].remote, "rocep2");
		assert_string_equal(host_module_peer(HOST(1), HOST(0))->rails[1].device, "rocep2");
	}
}

static void a_pair_is_usable_soon_after_its_link_comes_up(void **state)
{
	for (uint64_t seed = 1; seed <= 10; seed++) {
		struct client *ranks[2];
		uint64_t start;

		net_switch(2, seed);
		pull(1);
		net_run(10000 + net_random(1000));
		start = net.now;
		for (unsigned int i = 0; i < 2; i++) {
			host_plug(HOST(i), 0, 1);
			ranks[i] = ask_claim(HOST(i), "job", i, 2, 9000);
		}
		assert_int_equal(client_wait(ranks[0]) + client_wait(ranks[1]), 0);
		assert_int_equal(host_proved(HOST(0), HOST(1)), 3);
		assert_in_range(net.now - start, 0, 500);
	}
}

static void every_storm_ends_with_one_true_map(void **state)
{
	for (uint64_t seed = 1; seed <= 12; seed++) {
		net_ring(6, seed);
		net.loss_percent = 30;
		net.jitter_ms = 50;
		for (unsigned int blow = 0; blow < 15; blow++) {
			struct host *host = HOST(net_random(6));

			if (net_random(3)) {
				host_plug(host, net_random(2), (int)net_random(7));
			} else {
				host_stop(host);
				host_start(host);
			}
			net_run(net_random(1000));
		}
		net.loss_percent = 0;
		for (int segment = 1; segment < 7; segment++)
			pull(segment);
		net_run(NET_STEP_MS);
		net_cable_ring();
		net_run(8000);
		assert_maps_match_the_cables();
		for (unsigned int to = 1; to < 6; to++)
			assert_true(host_reaches(HOST(0), HOST(to)));
	}
}

static void draw_at_random(struct twr_map *map, uint8_t shortest[][TWR_MAX_NODES])
{
	*map = (struct twr_map){ .count = 1 + net_random(12) };
	for (unsigned int a = 0; a < map->count; a++) {
		for (unsigned int b = 0; b <= a; b++) {
			struct twr_map_link link = { a != b && !net_random(3), net_random(4) };

			link.rails *= link.ports;
			map->links[a][b] = map->links[b][a] = link;
			shortest[a][b] = shortest[b][a] = a == b     ? 0 :
							  link.rails ? 1 :
								       TWR_NO_ROUTE;
		}
	}
	for (unsigned int via = 0; via < map->count; via++) {
		for (unsigned int pair = 0; pair < map->count * map->count; pair++) {
			unsigned int a = pair / map->count, b = pair % map->count;

			if (shortest[a][via] + shortest[via][b] < shortest[a][b])
				shortest[a][b] = shortest[a][via] + shortest[via][b];
		}
	}
}

static void a_route_is_shortest_real_and_the_same_both_ways(void **state)
{
	uint8_t shortest[TWR_MAX_NODES][TWR_MAX_NODES], out[TWR_MAX_NODES], back[TWR_MAX_NODES];
	struct twr_map map;

	net_create(0, 1);
	for (unsigned int round = 0; round < 2000; round++) {
		unsigned int a, b;
		int hops;

		draw_at_random(&map, shortest);
		a = net_random(map.count);
		b = net_random(map.count);
		hops = twr_map_route(&map, a, b, TWR_OVER_RAILS, out);
		assert_int_equal((uint8_t)hops, shortest[a][b]);
		assert_int_equal(twr_map_route(&map, b, a, TWR_OVER_RAILS, back), hops);
		assert_true(hops < 0 || (out[0] == a && out[hops] == b));
		for (int step = 0; step < hops; step++) {
			assert_true(map.links[out[step]][out[step + 1]].rails);
			assert_int_equal(out[step], back[hops - step]);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		net_test(a_ring_of_any_size_is_mapped_however_it_is_cabled),
		net_test(other_shapes_are_mapped_and_named),
		net_test(frames_go_the_other_way_when_a_cable_or_a_daemon_goes),
		net_test(a_rename_reaches_every_member),
		net_test(a_renamed_device_gets_its_rail_back),
		net_test(a_pair_is_usable_soon_after_its_link_comes_up),
		net_test(every_storm_ends_with_one_true_map),
		net_test(a_route_is_shortest_real_and_the_same_both_ways),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
