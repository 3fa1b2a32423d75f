// SPDX-License-Identifier: MIT
/*
 * twinrail-lifetime PEER mirror: the far end, until its standard input ends.
 * twinrail-lifetime PEER CASE LANE SEED ROUNDS: runs a case until so many rounds have gone through.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cases.h"

#define PATIENCE_MS 120000

static const struct {
	const char *name;
	lifetime_case *run;
} cases[] = {
	{ "fork", across_fork },
	{ "passed", passed_descriptor },
	{ "unmap", unmap_under_pin },
	{ "kill", kill_anywhere },
	{ "close", close_racing_calls },
	{ "rewrite", rewritten_ring },
	{ "churn", churn },
	{ "inject", fail_each_allocation },
	{ "other-user", other_user },
	{ "calls", nonsense_calls },
	{ "netlink", nonsense_netlink },
};

static const char *peer;

/* Answers every channel of its lane, and writes into it until it ends. */
static void *mirror(void *lane)
{
	for (;;) {
		struct rig rig = rig_map(peer, (uintptr_t)lane);

		if (rig_connect(&rig))
			nap_us(10000);
		else
			for (; !rig_has_ended(&rig); nap_us(5000))
				rig_send(&rig, 2000);
		rig_drop(&rig);
	}
	return NULL;
}

static int run_mirrors(void)
{
	pthread_t thread;

	for (uintptr_t lane = 0; lane < RIG_LANES; lane++)
		require(!pthread_create(&thread, NULL, mirror, (void *)lane), "a thread starts");
	return getchar() != EOF;
}

static int run_case(lifetime_case *run, unsigned int lane, unsigned int seed, unsigned int rounds)
{
	uint64_t deadline = now_ms() + PATIENCE_MS;
	unsigned int cut = 0;

	for (unsigned int round = 0; round < rounds;) {
		struct rig rig = rig_map(peer, lane);

		require(now_ms() < deadline, "a round goes through");
		if (run(&rig, &seed)) {
			deadline = now_ms() + PATIENCE_MS;
			round++;
		} else {
			cut++;
			nap_us(20000);
		}
		rig_drop(&rig);
	}
	printf("%u rounds, and %u cut short\n", rounds, cut);
	return 0;
}

int main(int argc, char **argv)
{
	setvbuf(stdout, NULL, _IONBF, 0);
	peer = argv[1];
	if (argc == 3 && !strcmp(argv[2], "mirror"))
		return run_mirrors();
	for (size_t i = 0; argc == 6 && i < sizeof(cases) / sizeof(*cases); i++)
		if (!strcmp(argv[2], cases[i].name))
			return run_case(cases[i].run, strtoul(argv[3], NULL, 10),
					strtoul(argv[4], NULL, 10), strtoul(argv[5], NULL, 10));
	fputs("usage: twinrail-lifetime PEER mirror | PEER CASE LANE SEED ROUNDS\n", stderr);
	return 2;
}
