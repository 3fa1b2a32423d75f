// SPDX-License-Identifier: MIT
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/say.h"
#include "daemon/os/relay.h"
#include "daemon/os/store.h"
#include "loop.h"
#include "term/message.h"
#include "routing/routing.h"
#include "term/options.h"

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
	"  --drop-address        Only take the cluster address out of the kernel\n"
	"  --help, --version\n\n"
	"The socket is $" TWR_SOCKET_VARIABLE ", or " TWR_SOCKET_PATH ".\n";

struct request {
	struct twr_settings settings;
	struct twr_config flags; /* a field that no flag set is zero, and the backend UNSET */
	const char *file;
	bool check;
};

static int take_setting(const struct twr_option *option, const char *value)
{
	return twr_config_set(option->context, "--", option->name, value);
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
	struct request request = {
		.settings = { .state = TWR_STATE_FOLDER, .root = "" },
		.flags.backend = UNSET,
	};
	bool version = false, drop = false;
	const struct twr_option options[] = {
		{ "port", .take = take_setting, .context = &request.flags },
		{ "half-mbit", .take = take_setting, .context = &request.flags },
		{ "backend", .take = take_setting, .context = &request.flags },
		{ "config", .text = &request.file },
		{ "check", .flag = &request.check },
		{ "state", .text = &request.settings.state },
		{ "root", .text = &request.settings.root },
		{ "drop-address", .flag = &drop },
		{ "version", .flag = &version },
		{ 0 },
	};
	struct twr_arguments args = { .help = help, .options = options };

	twr_speaker = "twinraild";
	if (argc == 2 && !strcmp(argv[1], TWR_RELAY_FLAG))
		return twr_relay_main();
	if (twr_arguments_read(&args, argc, argv)) {
		twr_say("%s; try --help", twr_last_error());
		return TWR_EXIT_USAGE;
	}
	if (args.helped)
		return EXIT_SUCCESS;
	if (version)
		return printf("twinraild %s\n", twr_version()) < 0;
	if (drop && twr_routing_remove())
		twr_die("%s", twr_last_error());
	if (drop)
		return EXIT_SUCCESS;
	if (configure(&request)) {
		twr_say("%s", twr_last_error());
		return TWR_EXIT_USAGE;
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
