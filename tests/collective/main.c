// SPDX-License-Identifier: MIT
/* Runs scenarios: as one rank of a job across nodes, or as all ranks on this machine. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "control/rendezvous.h"
#include "rank.h"

static int usage(void)
{
	fputs("usage: twr-test-ranks [--ranks N] [--algo NAME] [--on host|streams|graph|mixed]\n"
	      "                      [--cabling switch|ring|line] [--timeout MS] [--cued]\n"
	      "                      [--processes | --job NAME --rank N] SCENARIO...\n",
	      stderr);
	return 2;
}

static int find_executor(const char *name)
{
	static const char *const names[] = { "host", "streams", "graph", "mixed" };

	for (int executor = ON_HOST; executor <= MIXED; executor++)
		if (!strcmp(name, names[executor]))
			return executor;
	exit(usage());
}

static int find_cabling(const char *name)
{
	for (int cabling = 0; cabling < TWR_CABLINGS; cabling++)
		if (!strcmp(name, twr_cabling_names[cabling]))
			return cabling;
	exit(usage());
}

static bool run_one(struct job job, unsigned int rank)
{
	char name[TWR_MAX_JOB_NAME + 1];

	snprintf(name, sizeof(name), "%s-%s", job.name, job.scenario);
	job.name = name;
	return run_rank(&job, rank);
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "ranks", required_argument, NULL, 'n' },
		{ "algo", required_argument, NULL, 'a' },
		{ "on", required_argument, NULL, 'o' },
		{ "cabling", required_argument, NULL, 'c' },
		{ "processes", no_argument, NULL, 'p' },
		{ "job", required_argument, NULL, 'j' },
		{ "rank", required_argument, NULL, 'r' },
		{ "timeout", required_argument, NULL, 't' },
		{ "cued", no_argument, NULL, 'u' },
		{ 0 },
	};
	bool (*run_all)(struct job) = run_as_threads;
	struct job job = { .ranks = 2, .timeout_ms = 120000 };
	unsigned int rank = 0;
	int option;

	setlinebuf(stdout);
	while ((option = getopt_long(argc, argv, "", options, NULL)) != -1) {
		switch (option) {
		case 'n':
			job.ranks = strtoul(optarg, NULL, 10);
			break;
		case 'a':
			job.algo = optarg;
			break;
		case 'o':
			job.executor = find_executor(optarg);
			break;
		case 'c':
			job.cabling = find_cabling(optarg);
			break;
		case 'p':
			run_all = run_as_processes;
			break;
		case 'j':
			job.name = optarg;
			break;
		case 'r':
			rank = strtoul(optarg, NULL, 10);
			break;
		case 't':
			job.timeout_ms = strtoul(optarg, NULL, 10);
			break;
		case 'u':
			job.cued = true;
			break;
		default:
			return usage();
		}
	}
	if (optind == argc || rank >= job.ranks || job.ranks > TWR_MAX_RANKS)
		return usage();
	for (; optind < argc; optind++) {
		job.scenario = argv[optind];
		if (!(job.name ? run_one(job, rank) : run_all(job)))
			return 1;
		printf("%s: passed\n", job.scenario);
	}
	return 0;
}
