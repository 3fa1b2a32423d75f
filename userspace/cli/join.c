// SPDX-License-Identifier: MIT
#include <twinrail.h>

#include "cli.h"
#include "control/protocol.h"
#include "term/json.h"
#include "term/text.h"

static const char help[] =
	"Usage: twinrail join TOKEN [--timeout SECONDS] [--json]\n"
	"Joins the cluster on which 'twinrail invite' printed TOKEN, through any member\n"
	"on the same cable or switch. Needs root.\n\n"
	"  --timeout SECONDS  How long to wait for such a member (30)\n";

int twr_cmd_join(int argc, char **argv)
{
	unsigned int seconds = 30;
	bool as_json = false;
	const struct twr_option options[] = {
		{ "json", .flag = &as_json },
		{ "timeout", .number = &seconds, .most = TWR_MAX_SECONDS },
		{ 0 },
	};
	struct twr_arguments args = { .help = help, .options = options, .operand = "token" };
	struct twr_packer request = TWR_PACKER(TWR_REQUEST_MAX), reply = TWR_PACKER(TWR_REPLY_MAX);
	char node[TWR_NAME_SIZE], member[TWR_NAME_SIZE];
	struct twr_json json = { .out = stdout };
	struct twr_unpacker body;

	if (!twr_arguments_parse(&args, argc, argv))
		return args.status;
	twr_daemon_ask(&request, TWR_ASK_JOIN);
	twr_pack(&request, seconds * 1000ULL, 4);
	twr_pack_text(&request, *args.operands);
	if (twr_daemon_call(&request, TWR_START_MS, &reply, &body, seconds * 1000LL))
		return twr_cli_fail("%s", twr_last_error());
	twr_unpack_text(&body, node, sizeof(node));
	twr_unpack_text(&body, member, sizeof(member));
	if (body.bad && twr_daemon_garbled())
		return twr_cli_fail("%s", twr_last_error());

	if (as_json) {
		twr_json_object(&json, NULL);
		twr_json_string(&json, "node", node);
		twr_json_string(&json, "through", *member ? member : NULL);
		twr_json_end(&json);
		return TWR_EXIT_OK;
	}
	twr_text_print(stdout, node);
	fputs(*member ? " has joined the cluster of " : " is already in this cluster", stdout);
	twr_text_print(stdout, member);
	puts(". 'twinrail status' shows its rails.");
	return TWR_EXIT_OK;
}
