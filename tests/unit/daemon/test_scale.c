// SPDX-License-Identifier: MIT
/* The largest clusters: how soon they form, in simulated time, and what they say at rest. */
#include <errno.h>
#include <string.h>

#include "net.h"

#define NODES TWR_MAX_NODES
#define PAIRS(count) ((count) * ((count)-1) / 2)
#define REST_MS 100000

static void cable_switches(unsigned int count, int second)
{
	net_create(count, 1);
	for (unsigned int i = 0; i < count; i++) {
		host_plug(HOST(i), 0, 1);
		host_plug(HOST(i), 1, second);
	}
}

/* Returns how long after the daemons start, with empty modules, all is up and known to all. */
static unsigned int boot(unsigned int links, unsigned int rails)
{
	for (struct host *host = net.hosts; host < net.hosts + net.count; host++) {
		host_stop(host);
		memset(host->peers, 0, sizeof(host->peers));
		host_start(host);
	}
	return net_converge(links, rails);
}

static void measure(const char *shape, unsigned int links, unsigned int rails)
{
	uint64_t most = 0;
	unsigned int ms;

	net_join();
	net_converge(links, rails);
	ms = boot(links, rails);
	net_run(5000);
	for (unsigned int i = 0; i < net.count; i++)
		HOST(i)->bytes = 0;
	net_run(REST_MS);
	for (unsigned int i = 0; i < net.count; i++)
		most = HOST(i)->bytes > most ? HOST(i)->bytes : most;
	most = most * 1000 / REST_MS;
	print_message("%u nodes, %s: up in %u ms; at rest at most %u bytes/s a node\n", net.count,
		      shape, ms, (unsigned int)most);
	assert_in_range(ms, 1, 5000);
	assert_in_range(most, 1, 9999);
	assert_int_equal(net_converge(links, rails), 0);
	assert_true(host_reaches(HOST(0), HOST(net.count / 2)));
}

static void a_ring(void **state)
{
	net_create(NODES, 1);
	net_cable_ring();
	measure("ring", NODES, 2);
	assert_int_equal(client_wait(ask_rotate(HOST(0), "node5")), 0);
	net_run(3000);
	assert_true(host_reaches(HOST(4), HOST(6)));
}

static void one_switch(void **state)
{
	char token[TWR_TOKEN_SIZE];

	cable_switches(NODES + 1, 0);
	net.count = NODES;
	measure("one switch", PAIRS(NODES), 2);

	/* Hellos are far apart here, but a member that is asked something is soon missed. */
	host_stop(HOST(1));
	ask_status(HOST(0), TWR_STATUS_COUNT);
	net_run(4500);
	assert_mentions(ask_status(HOST(0), 0)->peers[0].note, "not heard");

	net.count = NODES + 1;
	ask_invite(HOST(0), 60, token);
	assert_refused(ask_join(HOST(NODES), token), EUSERS, "is full, at 64 nodes");
}

static void two_switches(void **state)
{
	cable_switches(NODES, 2);
	measure("two switches", PAIRS(NODES), 4);
}

static void both_ports_on_one_switch(void **state)
{
	cable_switches(NODES, 1);
	measure("both ports on one switch", PAIRS(NODES), 4);
}

static void smaller_ones(void **state)
{
	for (unsigned int count = 2; count <= 16; count *= 2) {
		cable_switches(count, 1);
		measure("both ports on one switch", PAIRS(count), 4);
	}
}

/* With an argument, it runs the tests that match it. */
int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		net_test(a_ring),	net_test(one_switch),
		net_test(two_switches), net_test(both_ports_on_one_switch),
		net_test(smaller_ones),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
