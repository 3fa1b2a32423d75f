// SPDX-License-Identifier: MIT
#include <getopt.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "daemon/os/log.h"
#include "daemon/os/relay.h"
#include "daemon/os/store.h"
#include "loop.h"

#define EXIT_USAGE 2
#define UNSET UINT32_MAX

static const char help[] =
	"Usage: twinraild [OPTION]...\n"
	"Finds this node's peers, proves the rails to them, and introduces the ranks of\n"
	"jobs. Runs in the foreground, as root, and logs to standard error.\n\n"
	"  --config FILE         Read this, and not " TWR_CONFIG_PATH "\n"
	"  --check               Only print the settings, or what is wrong with them\n"
	"  --port DEV_A[,DEV_B]  The RDMA devices that are one port's halves. Up to 4\n"
	"                        ports. Without it they are found, as on a Spark.\n"
	"  --half-mbit N         A healthy half's speed in Mbit/s (109000)\n"
	"  --backend NAME        auto, kernel or verbs (auto)\n"
	"  --state DIR           Where the cluster's key is kept (" TWR_STATE_FOLDER ")\n"
	"  --root DIR            Read DIR/sys and DIR/etc\n"
	"  --help, --version\n\n"
	"The socket is $" TWR_SOCKET_VARIABLE ", or " TWR_SOCKET_PATH ".\n";

struct request {
	struct twr_settings settings;
	struct twr_config flags; /* a field that no flag set is zero, and the backend UNSET */
	const char *file;
	bool check;
};

static int take_option(struct request *request, int option, const char *given)
{
	switch (option) {
	case 'p':
		return twr_config_set(&request->flags, "--", "port", optarg);
	case 'm':
		return twr_config_set(&request->flags, "--", "half-mbit", optarg);
	case 'b':
		return twr_config_set(&request->flags, "--", "backend", optarg);
	case 'f':
		request->file = optarg;
		return 0;
	case 'c':
		request->check = true;
		return 0;
	case 's':
		request->settings.state = optarg;
		return 0;
	case 'r':
		request->settings.root = optarg;
		return 0;
	case ':':
		return twr_fail(-1, "%s needs a value", given);
	default:
		return twr_fail(-1, "unknown argument %s", given);
	}
}

/* A flag replaces what the file says of its key. */
static int configure(struct request *request)
{
	struct twr_config *config = &request->settings.config;
	const struct twr_config *flags = &request->flags;
	int error = twr_config_read(config, request->file, request->settings.root);

	if (*flags->ports.devices[0])
		config->ports = flags->ports;
	if (flags->half_mbit)
		config->half_mbit = flags->half_mbit;
	if (flags->backend != UNSET)
		config->backend = flags->backend;
	return error;
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "port", required_argument, NULL, 'p' },
		{ "half-mbit", required_argument, NULL, 'm' },
		{ "backend", required_argument, NULL, 'b' },
		{ "config", required_argument, NULL, 'f' },
		{ "check", no_argument, NULL, 'c' },
		{ "state", required_argument, NULL, 's' },
		{ "root", required_argument, NULL, 'r' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'v' },
		{ 0 },
	};
	struct request request = {
		.settings = { .state = TWR_STATE_FOLDER, .root = "" },
		.flags.backend = UNSET,
	};

	if (argc == 2 && !strcmp(argv[1], TWR_RELAY_FLAG))
		return twr_relay_main();
	for (int at = optind; at < argc; at = optind) {
		int option = getopt_long(argc, argv, "+:h", options, NULL);

		if (option == 'h')
			return fputs(help, stdout) < 0;
		if (option == 'v')
			return printf("twinraild %s\n", twr_version()) < 0;
		if (take_option(&request, option, argv[at])) {
			twr_say("%s; try --help", twr_last_error());
			return EXIT_USAGE;
		}
	}
	if (configure(&request)) {
		twr_say("%s", twr_last_error());
		return EXIT_USAGE;
	}
	if (request.check) {
		twr_config_print(&request.settings.config, stdout);
		return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
	}
	if (sodium_init() < 0) {
		twr_say("cannot start libsodium");
		return EXIT_FAILURE;
	}
	if (twr_loop_run(&request.settings)) {
		twr_say("%s", twr_last_error());
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
