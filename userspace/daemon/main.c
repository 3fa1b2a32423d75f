// SPDX-License-Identifier: MIT
#include <ctype.h>
#include <getopt.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/error.h"
#include "log.h"
#include "loop.h"
#include "store.h"

#define EXIT_USAGE 2
#define SPARK_HALF_MBIT 109000
#define MAX_HALF_MBIT 10000000

static const char help[] =
	"Usage: twinraild [--port DEV_A,DEV_B]... [--half-mbit N]\n"
	"Finds this node's peers, proves the rails to them, and introduces the ranks of jobs.\n"
	"Runs in the foreground, as root, and logs to standard error.\n\n"
	"  --port DEV_A[,DEV_B]  The RDMA devices that are one port's halves. Up to 4 ports.\n"
	"                        Without it they are found, as on a Spark.\n"
	"  --half-mbit N         A healthy half's speed in Mbit/s (109000)\n"
	"  --state DIR           Where the cluster's key is kept (" TWR_STATE_FOLDER ")\n"
	"  --root DIR            Read the halves from DIR/sys\n"
	"  --help, --version\n\n"
	"The socket is $" TWR_SOCKET_VARIABLE ", or " TWR_SOCKET_PATH ".\n";

static int name_half(struct twr_port_names *names, unsigned int place, const char *name,
		     size_t length)
{
	if (!length || length >= TWR_NAME_SIZE || strcspn(name, ",/ ") < length)
		return twr_fail(-1, "--port takes one RDMA device, or two with a comma between");
	memcpy(names->devices[place], name, length);
	for (unsigned int i = 0; i < place; i++) {
		if (!strcmp(names->devices[i], names->devices[place]))
			return twr_fail(-1, "--port names %s twice", names->devices[i]);
	}
	return 0;
}

static int name_port(struct twr_port_names *names, const char *text)
{
	const char *comma = strchrnul(text, ',');
	unsigned int place = 0;

	while (place < TWR_HALVES && *names->devices[place])
		place += 2;
	if (place == TWR_HALVES)
		return twr_fail(-1, "--port can be given at most %d times", TWR_PORTS);
	return name_half(names, place, text, comma - text) ||
	       (*comma && name_half(names, place + 1, comma + 1, strlen(comma + 1)));
}

static int set_speed(uint32_t *mbit, const char *text)
{
	char *end;
	unsigned long value = strtoul(text, &end, 10);

	if (!isdigit((unsigned char)*text) || *end || !value || value > MAX_HALF_MBIT)
		return twr_fail(-1, "--half-mbit takes a whole number from 1 to %d, not '%s'",
				MAX_HALF_MBIT, text);
	*mbit = value;
	return 0;
}

static int take_option(struct twr_settings *settings, int option, const char *given)
{
	switch (option) {
	case 'p':
		return name_port(&settings->ports, optarg);
	case 'm':
		return set_speed(&settings->half_mbit, optarg);
	case 's':
		settings->state = optarg;
		return 0;
	case 'r':
		settings->root = optarg;
		return 0;
	case ':':
		return twr_fail(-1, "%s needs a value", given);
	default:
		return twr_fail(-1, "unknown argument %s", given);
	}
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "port", required_argument, NULL, 'p' },
		{ "half-mbit", required_argument, NULL, 'm' },
		{ "state", required_argument, NULL, 's' },
		{ "root", required_argument, NULL, 'r' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'v' },
		{ 0 },
	};
	struct twr_settings settings = {
		.half_mbit = SPARK_HALF_MBIT,
		.state = TWR_STATE_FOLDER,
		.root = "",
	};

	for (int at = optind; at < argc; at = optind) {
		int option = getopt_long(argc, argv, "+:h", options, NULL);

		if (option == 'h')
			return fputs(help, stdout) < 0;
		if (option == 'v')
			return printf("twinraild %s\n", twr_version()) < 0;
		if (take_option(&settings, option, argv[at])) {
			twr_say("%s; try --help", twr_last_error());
			return EXIT_USAGE;
		}
	}
	if (sodium_init() < 0) {
		twr_say("cannot start libsodium");
		return EXIT_FAILURE;
	}
	if (twr_loop_run(&settings)) {
		twr_say("%s", twr_last_error());
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
