// SPDX-License-Identifier: MIT
/* The daemon's client calls, for tests that run a real daemon. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "control/client.h"
#include "control/rendezvous.h"

#define COUNT 20000

static int number(const char *text)
{
	return (int)strtol(text, NULL, 10);
}

/* Prints the team, and holds the claim until standard input ends. */
static int claim(char **args)
{
	struct twr_team team;
	struct twr_job_key job;
	int error = twr_job_key(&job, args[0], args[4]);

	if (!error)
		error = twr_daemon_rendezvous(&team, &job, number(args[1]), number(args[2]),
					      number(args[3]));
	if (error)
		return error;
	for (int rank = 0; rank < number(args[2]); rank++) {
		printf("%s=", team.ranks[rank].node);
		for (unsigned int i = 0; i < TWR_SECRET_SIZE; i++)
			printf("%02x", team.ranks[rank].secret[i]);
		putchar(' ');
	}
	putchar('\n');
	while (getchar() != EOF)
		;
	return 0;
}

static int list(char **args)
{
	struct twr_cluster cluster;
	int error = twr_daemon_cluster(&cluster);

	(void)args;
	for (unsigned int i = 0; !error && i < cluster.peer_count; i++)
		printf("%s %s %u\n", cluster.node, cluster.peers[i].name, cluster.peers[i].rails);
	return error;
}

static int launch(char **args)
{
	int fd, error = twr_daemon_launch(&fd, args[0], (const char **)args + 2, number(args[1]));

	return error ? error : twr_daemon_launch_wait(fd, -1);
}

/* One of two ranks. Prints a line for each checked all-reduce, until the file is there. */
static int reduce(char **args)
{
	const struct twr_comm_options options = { .size = sizeof(options),
						  .flags = TWR_COMM_HOST_ONLY };
	static float data[COUNT];
	struct twr_comm *comm;
	int error = twr_comm_create(&comm, "reduce", number(args[0]), 2, &options);

	for (unsigned int round = 0; !error && data[0] == 0; round++) {
		for (unsigned int i = 1; i < COUNT; i++)
			data[i] = (float)(round + i);
		data[0] = (float)!access(args[1], F_OK);
		error = twr_all_reduce(comm, data, data, COUNT, TWR_F32, TWR_SUM, TWR_HOST);
		for (unsigned int i = 1; !error && i < COUNT; i++) {
			if (data[i] != 2 * (float)(round + i))
				error = twr_fail(-EIO, "element %u of round %u is wrong", i, round);
		}
		printf("%u\n", round);
		usleep(20000);
	}
	return error ? error : twr_comm_destroy(comm);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		int count;
		int (*run)(char **args);
	} modes[] = { { "claim", 4, claim },
		      { "list", 0, list },
		      { "launch", 2, launch },
		      { "reduce", 2, reduce } };

	setvbuf(stdout, NULL, _IOLBF, 0);
	for (unsigned int i = 0; i < sizeof(modes) / sizeof(*modes); i++) {
		int error;

		if (argc < 2 + modes[i].count || strcmp(argv[1], modes[i].name) != 0)
			continue;
		error = modes[i].run(argv + 2);
		if (error)
			fprintf(stderr, "%s: %s\n", strerrorname_np(-error), twr_last_error());
		return !!error;
	}
	fputs("usage: claim JOB RANK RANKS MS [SECRET] | list | launch PEER SECONDS ARG... | reduce RANK FILE\n",
	      stderr);
	return 2;
}
