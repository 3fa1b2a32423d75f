// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <twinrail.h>
#include <unistd.h>

#include "cli.h"
#include "launch/label.h"

static const struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
} commands[] = {
#ifndef TWR_GPU_TESTS_ONLY
	{ "setup", twr_cmd_setup, "Make a cluster, with its addresses and MTUs, in one go" },
	{ "enable", twr_cmd_setup, "Put every GPU container of the cluster on Twinrail" },
	{ "disable", twr_cmd_setup, "Stop putting containers on Twinrail" },
	{ "status", twr_cmd_status, "Show the cabling, the other nodes, and the rails to them" },
	{ "doctor", twr_cmd_doctor, "Find what is broken or slow, and say how to mend it" },
	{ "top", twr_cmd_top, "Watch live rates, errors and health" },
	{ "trace", twr_cmd_trace, "Record every rank's collectives, for Perfetto" },
	{ "metrics", twr_cmd_metrics, "Print or serve counters and health for Prometheus" },
	{ "invite", twr_cmd_invite, "Print a token with which other nodes can join" },
	{ "join", twr_cmd_join, "Join a cluster with a token" },
	{ "leave", twr_cmd_leave, "Take this node out of its cluster" },
	{ "remove", twr_cmd_remove, "Shut another node out of the cluster" },
	{ "rotate", twr_cmd_rotate, "Give the cluster a new key" },
	{ "copy", twr_cmd_copy, "Put a file, a folder or a stream on the other nodes" },
#endif
	{ "run", twr_cmd_run, "Run a program or a container with its NCCL on Twinrail" },
	{ "env", twr_cmd_env, "Print what run would set, for a shell, Compose or CDI" },
	{ "bench", twr_cmd_bench, "Measure links and collectives, across the cluster" },
	{ NULL, NULL, NULL },
};

static void help(FILE *out)
{
	fputs("Usage: twinrail COMMAND [--json] [ARGUMENT...]\n\nCommands:\n", out);
	for (const struct command *command = commands; command->name; command++)
		fprintf(out, "  %-8s %s\n", command->name, command->summary);
	fputs("\n'twinrail help COMMAND' describes a command, and --version gives the release.\n"
	      "Exit status: 0 fine, 1 a fault or failure, 2 bad usage.\n",
	      out);
}

static int dispatch(int argc, char **argv)
{
	const char *name = argv[0];

	if (!strcmp(name, "help") && argc > 1 && *argv[1] != '-') {
		name = argv[0] = argv[1];
		argv[1] = "--help";
	}
	if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help")) {
		help(stdout);
		return TWR_EXIT_OK;
	}
	if (!strcmp(name, "--version")) {
		printf("twinrail %s\n", twr_version());
		return TWR_EXIT_OK;
	}
	for (const struct command *command = commands; command->name; command++) {
		if (!strcmp(name, command->name))
			return command->run(argc, argv);
	}
	return twr_cli_usage("", "unknown %s '%s'", *name == '-' ? "option" : "command", name);
}

int main(int argc, char **argv)
{
	int status;

	twr_label_pass_to_engine(argv);
	/* A closed input must not become one of our pipes. Reading it still fails. */
	if (fcntl(STDIN_FILENO, F_GETFD) < 0)
		open("/dev/null", O_WRONLY);
	if (argc < 2) {
		help(stderr);
		return TWR_EXIT_USAGE;
	}
	status = dispatch(argc - 1, argv + 1);
	if (fflush(stdout) || ferror(stdout))
		return twr_cli_fail("cannot write the output: %s", strerror(errno));
	return status;
}
