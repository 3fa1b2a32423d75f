// SPDX-License-Identifier: MIT
#include <twinrail.h>

#include "cli.h"
#include "control/protocol.h"
#include "term/json.h"
#include "term/text.h"

static const char help[] =
	"Usage: twinrail invite [--valid SECONDS] [--json]\n"
	"Prints a token with which other nodes can join this one's cluster, making a\n"
	"cluster if there is none. Needs root.\n\n"
	"  --valid SECONDS  How long the token lasts, for any number of nodes (3600)\n";

int twr_cmd_invite(int argc, char **argv)
{
	unsigned int seconds = 3600;
	bool as_json = false;
	const struct twr_option options[] = {
		{ "json", .flag = &as_json },
		{ "valid", .number = &seconds, .most = TWR_MAX_SECONDS },
		{ 0 },
	};
	struct twr_arguments args = { .help = help, .options = options };
	struct twr_packer request = TWR_PACKER(TWR_REQUEST_MAX), reply = TWR_PACKER(TWR_REPLY_MAX);
	struct twr_json json = { .out = stdout };
	char token[TWR_TOKEN_SIZE];
	struct twr_unpacker body;
	uint64_t expires;
	bool created;

	if (!twr_arguments_parse(&args, argc, argv))
		return args.status;
	twr_daemon_ask(&request, TWR_ASK_INVITE);
	twr_pack(&request, seconds, 4);
	if (twr_daemon_call(&request, TWR_START_MS, &reply, &body, 0))
		return twr_cli_fail("%s", twr_last_error());
	twr_unpack_text(&body, token, sizeof(token));
	expires = twr_unpack(&body, 8);
	created = twr_unpack(&body, 1);
	if (body.bad && twr_daemon_garbled())
		return twr_cli_fail("%s", twr_last_error());

	if (as_json) {
		twr_json_object(&json, NULL);
		twr_json_string(&json, "token", token);
		twr_json_uint(&json, "expires", expires);
		twr_json_bool(&json, "created", created);
		twr_json_end(&json);
		return TWR_EXIT_OK;
	}
	fprintf(stderr, "%sWithin %u s, run 'twinrail join TOKEN' as root on each other node.\n",
		created ? "Made a new cluster. " : "", seconds);
	twr_text_print(stdout, token);
	putchar('\n');
	return TWR_EXIT_OK;
}
