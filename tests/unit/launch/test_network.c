// SPDX-License-Identifier: MIT
/* The choices for each way in which owners set up a Spark's network. */
#include <arpa/inet.h>

#include "../lib/test.h"
#include "launch/machine.h"
#include "launch/settings.h"

enum {
	A0,
	B0,
	A1,
	B1,
	HALVES
};

static const char *const devices[] = { "rocep1s0f0", "roceP2p1s0f0", "rocep1s0f1", "roceP2p1s0f1" };
static const char *const netdevs[] = { "enp1s0f0np0", "enP2p1s0f0np0", "enp1s0f1np1",
				       "enP2p1s0f1np1" };

static struct twr_network_facts facts;
static struct twr_status_peer peers[3];
static struct twr_network choice;

/* @ipv4 may be NULL. */
static void interface(const char *name, const char *ipv4, int prefix, bool link_local)
{
	struct twr_interface *added = &facts.interfaces[facts.interface_count++];

	snprintf(added->name, sizeof(added->name), "%s", name);
	added->has_link_local = link_local;
	if (ipv4) {
		assert_int_equal(inet_pton(AF_INET, ipv4, &added->address), 1);
		added->mask.s_addr = htonl(~0U << (32 - prefix));
	}
}

/* With a NULL @ipv4, it was proved on the link-local GIDs. */
static struct twr_status_rail *rail(unsigned int peer, unsigned int id, unsigned int half,
				    const char *ipv4)
{
	struct twr_status_rail *added = &peers[peer].rails[peers[peer].rail_count++];
	char gid[64];

	*added = (struct twr_status_rail){ .id = id, .state = TWR_RAIL_UP };
	snprintf(added->local, sizeof(added->local), "%s", devices[half]);
	snprintf(gid, sizeof(gid), "%s%s", ipv4 ? "::ffff:" : "fe80::2", ipv4 ? ipv4 : "");
	assert_int_equal(inet_pton(AF_INET6, gid, added->remote_gid), 1);
	if (ipv4)
		inet_pton(AF_INET, ipv4, &added->remote_ipv4);
	if (peer >= facts.status.peer_count)
		facts.status.peer_count = peer + 1;
	return added;
}

static int spark(void **state)
{
	memset(&facts, 0, sizeof(facts));
	memset(peers, 0, sizeof(peers));
	facts.status.peers = peers;
	for (unsigned int i = 0; i < HALVES; i++) {
		struct twr_half *half = &facts.ports.halves[i];

		half->present = true;
		snprintf(half->device, sizeof(half->device), "%s", devices[i]);
		snprintf(half->netdev, sizeof(half->netdev), "%s", netdevs[i]);
	}
	interface("enP7s7", "192.168.1.20", 24, true);
	snprintf(facts.default_route, sizeof(facts.default_route), "enP7s7");
	return 0;
}

static void expect(const char *name, const char *address, const char *first, const char *second)
{
	twr_network_choose(&choice, &facts);
	assert_string_equal(choice.interface, name);
	assert_string_equal(choice.address, address);
	assert_string_equal(choice.devices[0], first);
	assert_string_equal(choice.devices[1], second);
}

/* A /24 on each half, numbered by cable, with this node as .1 and the peer as .2 or later. */
static void cable(unsigned int peer, unsigned int first_id, unsigned int first_half)
{
	for (unsigned int side = 0; side < 2; side++) {
		char address[32];

		snprintf(address, sizeof(address), "10.%u.%u.1", first_half / 2, side);
		interface(netdevs[first_half + side], address, 24, false);
		snprintf(address, sizeof(address), "10.%u.%u.%u", first_half / 2, side, peer + 2);
		rail(peer, first_id + side, first_half + side, address);
	}
}

static void a_subnet_for_each_half(void **state)
{
	cable(0, 2, A1);
	expect(netdevs[A1], "10.1.0.1", devices[A1], devices[B1]);
	assert_null(choice.shortfall);
	assert_false(choice.is_prefix);
}

static void only_the_first_half_has_an_address(void **state)
{
	interface(netdevs[A0], "169.254.7.1", 16, false);
	rail(0, 0, A0, "169.254.200.9");
	rail(0, 1, B0, NULL);
	expect(netdevs[A0], "169.254.7.1", devices[A0], "");
	assert_holds(choice.shortfall, "UCX gets one half");
}

static void only_the_second_half_has_ipv4(void **state)
{
	interface(netdevs[A0], NULL, 0, true);
	interface(netdevs[B0], "10.0.0.1", 30, true);
	rail(0, 0, A0, NULL);
	rail(0, 1, B0, "10.0.0.2");
	expect(netdevs[B0], "10.0.0.1", devices[B0], devices[A0]);
}

static void only_this_end_has_ipv4(void **state)
{
	interface(netdevs[A0], "10.0.0.1", 24, true);
	interface(netdevs[B0], "10.0.1.1", 24, true);
	rail(0, 0, A0, NULL);
	rail(0, 1, B0, NULL);
	expect("enP7s7", "192.168.1.20", devices[A0], devices[B0]);
}

static void an_address_that_came_after_the_proof_counts(void **state)
{
	interface(netdevs[A0], "10.0.0.1", 24, true);
	interface(netdevs[B0], "10.0.1.1", 24, true);
	inet_pton(AF_INET, "10.0.0.2", &rail(0, 0, A0, NULL)->remote_ipv4);
	rail(0, 1, B0, "10.0.1.2");
	expect(netdevs[A0], "10.0.0.1", devices[A0], devices[B0]);
}

static void no_half_has_an_address(void **state)
{
	rail(0, 0, A0, NULL);
	rail(0, 1, B0, NULL);
	expect("enP7s7", "192.168.1.20", "", "");
	assert_holds(choice.shortfall, "no half has an address");
	*facts.default_route = '\0';
	expect("", "", "", "");
}

static void another_subnet_or_our_own_address_is_no_way_to_the_peer(void **state)
{
	interface(netdevs[A0], "10.0.0.1", 30, false);
	interface(netdevs[B0], "10.0.1.1", 24, false);
	rail(0, 0, A0, "10.0.0.5");
	rail(0, 1, B0, "10.0.1.1");
	expect("enP7s7", "192.168.1.20", "", "");
}

/* The peer's port 0 is our port 1, and it must get the same cable. */
static void crossed_cables_go_by_rail_id(void **state)
{
	cable(0, 0, A1);
	cable(0, 2, A0);
	expect(netdevs[A1], "10.1.0.1", devices[A1], devices[B1]);
}

static void a_rail_that_is_down_gives_way_to_the_other_cable(void **state)
{
	cable(0, 0, A0);
	cable(0, 2, A1);
	peers[0].rails[0].state = TWR_RAIL_DOWN;
	expect(netdevs[B0], "10.0.1.1", devices[B0], devices[A1]);
}

static void a_ring_uses_the_default_route(void **state)
{
	cable(0, 0, A0);
	cable(1, 0, A1);
	expect("enP7s7", "192.168.1.20", "", "");
	assert_holds(choice.shortfall, "no one port reaches every peer");
}

static void give_cluster_addresses(void)
{
	interface("twinrail0", "10.214.0.1", 32, true);
	facts.status.address = 0x0ad60001;
	twr_for_each(peer, peers, facts.status.peer_count)
		peer->routed = true;
}

static void a_ring_uses_the_cluster_address_if_every_peer_has_one(void **state)
{
	cable(0, 0, A0);
	cable(1, 0, A1);
	give_cluster_addresses();
	expect("twinrail0", "10.214.0.1", "", "");
	peers[1].routed = false;
	expect("enP7s7", "192.168.1.20", "", "");
}

static void the_end_of_a_line_uses_it_too_but_not_a_pair(void **state)
{
	cable(0, 0, A0);
	peers[facts.status.peer_count++].hops = 2;
	give_cluster_addresses();
	expect("twinrail0", "10.214.0.1", devices[A0], devices[B0]);
	peers[1] = (struct twr_status_peer){ .hops = 2, .note = "not heard" };
	expect(netdevs[A0], "10.0.0.1", devices[A0], devices[B0]);
}

static void a_switch_ignores_a_peer_that_is_off(void **state)
{
	rail(0, 2, A1, NULL)->state = TWR_RAIL_SILENT;
	cable(1, 0, A0);
	rail(2, 0, A0, "10.0.0.9");
	rail(2, 1, B0, "10.0.1.9");
	expect(netdevs[A0], "10.0.0.1", devices[A0], devices[B0]);
}

static void a_half_that_has_just_gone_is_not_chosen(void **state)
{
	cable(0, 0, A0);
	facts.ports.halves[A0].present = false;
	expect(netdevs[B0], "10.0.1.1", devices[B0], "");
}

static void no_daemon_leaves_the_default_route(void **state)
{
	facts.status = (struct twr_status){ 0 };
	expect("enP7s7", "192.168.1.20", "", "");
	assert_null(choice.shortfall);
}

static void the_choice_becomes_variables(void **state)
{
	struct twr_machine machine = { .plugin = "/lib/net.so", .front = "/lib/front.so" };
	struct twr_job_settings settings;
	struct twr_words recipe = { 0 };

	cable(0, 0, A0);
	interface("enp1s0f0np0.7", "10.7.0.1", 24, false);
	twr_network_choose(&machine.network, &facts);
	twr_words_split(&recipe,
			"UCX_NET_DEVICES=enp1s0f0np0 GGML_RDMA_GID=3 TP_SOCKET_IFNAME=", " ");
	assert_ok(twr_settings_make(&settings, &machine, &recipe, &(struct twr_job_site){ 0 }));
	assert_string_equal(twr_env_get(&settings.set, "NCCL_SOCKET_IFNAME"), "=enp1s0f0np0");
	assert_string_equal(twr_env_get(&settings.set, "TP_SOCKET_IFNAME"), "enp1s0f0np0");
	assert_string_equal(twr_env_get(&settings.set, "UCX_NET_DEVICES"),
			    "rocep1s0f0:1,roceP2p1s0f0:1,enp1s0f0np0");
	assert_null(twr_env_get(&settings.set, "GGML_RDMA_GID"));
	assert_int_equal(settings.overridden.count, 2);
	assert_int_equal(settings.warnings.count, 0);
	twr_settings_free(&settings);
	twr_words_free(&recipe);
}

static void the_default_route_has_the_lowest_metric(void **state)
{
	char table[] = "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\tMTU\n"
		       "wlP9s9\t00000000\t0101A8C0\t0003\t0\t0\t600\t00000000\t0\n"
		       "*\t00000000\t00000000\t0201\t0\t0\t1\t00000000\t0\n"
		       "enP7s7\t00000000\t0101A8C0\t0003\t0\t0\t100\t00000000\t0\n"
		       "tun0\t00000000\t0100080A\t0003\t0\t0\t0\t00000080\t0\n"
		       "cut\t00000000\n";
	FILE *file = fmemopen(table, strlen(table), "r");
	char name[IF_NAMESIZE];

	twr_default_route(name, file);
	fclose(file);
	assert_string_equal(name, "enP7s7");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(a_subnet_for_each_half, spark),
		cmocka_unit_test_setup(only_the_first_half_has_an_address, spark),
		cmocka_unit_test_setup(only_the_second_half_has_ipv4, spark),
		cmocka_unit_test_setup(only_this_end_has_ipv4, spark),
		cmocka_unit_test_setup(an_address_that_came_after_the_proof_counts, spark),
		cmocka_unit_test_setup(no_half_has_an_address, spark),
		cmocka_unit_test_setup(another_subnet_or_our_own_address_is_no_way_to_the_peer,
				       spark),
		cmocka_unit_test_setup(crossed_cables_go_by_rail_id, spark),
		cmocka_unit_test_setup(a_rail_that_is_down_gives_way_to_the_other_cable, spark),
		cmocka_unit_test_setup(a_ring_uses_the_default_route, spark),
		cmocka_unit_test_setup(a_ring_uses_the_cluster_address_if_every_peer_has_one,
				       spark),
		cmocka_unit_test_setup(the_end_of_a_line_uses_it_too_but_not_a_pair, spark),
		cmocka_unit_test_setup(a_switch_ignores_a_peer_that_is_off, spark),
		cmocka_unit_test_setup(a_half_that_has_just_gone_is_not_chosen, spark),
		cmocka_unit_test_setup(no_daemon_leaves_the_default_route, spark),
		cmocka_unit_test_setup(the_choice_becomes_variables, spark),
		cmocka_unit_test(the_default_route_has_the_lowest_metric),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
