// SPDX-License-Identifier: MIT
#include "cli.h"
#include "control/requests.h"
#include "term/json.h"
#include "term/text.h"

static const char help[] =
	"Usage: twinrail leave [--json]\n"
	"Takes this node out of its cluster: it erases the key, and the other members\n"
	"forget it. It loses its cluster address, and its other network settings stay.\n"
	"Needs root, and that no job runs here.\n\n"
	"For a node that is lost, or no longer trusted, use 'twinrail remove' on another.\n";

int twr_cmd_leave(int argc, char **argv)
{
	bool as_json = false;
	const struct twr_option options[] = {
		{ "json", .flag = &as_json },
		{ 0 },
	};
	struct twr_arguments args = { .help = help, .options = options };
	struct twr_json json = { .out = stdout };
	const struct twr_daemon_request request = { .ask = TWR_ASK_LEAVE };
	struct twr_left left;

	if (!twr_arguments_parse(&args, argc, argv))
		return args.status;
	if (twr_daemon_call(&request, 0, twr_left_format, &left))
		return twr_cli_fail("%s", twr_last_error());
	if (as_json) {
		twr_json_object(&json, NULL);
		twr_json_string(&json, "node", left.node);
		twr_json_bool(&json, "left", left.how != TWR_LEFT_NOTHING);
		twr_json_bool(&json, "confirmed", left.how != TWR_LEFT_UNHEARD);
		twr_json_end(&json);
		return TWR_EXIT_OK;
	}
	twr_text_print(stdout, left.node);
	puts(left.how == TWR_LEFT_NOTHING ? " is in no cluster." : " has left its cluster.");
	if (left.how == TWR_LEFT_UNHEARD)
		puts("No member answered. If they still list it, run 'twinrail remove' on one of them.");
	return TWR_EXIT_OK;
}
