// SPDX-License-Identifier: MIT
#include "simple.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli.h"

#define MAX_SECONDS (30UL * 24 * 60 * 60)

static int take_seconds(struct twr_simple *simple, const char *command, const char *text)
{
	char *end;
	unsigned long value = strtoul(text, &end, 10);

	if (!isdigit((unsigned char)*text) || *end || !value || value > MAX_SECONDS)
		return twr_cli_usage(command, "--%s takes 1 to %lu seconds, not '%s'",
				     simple->seconds_option, MAX_SECONDS, text);
	simple->seconds = value;
	return TWR_EXIT_OK;
}

static int take_operand(struct twr_simple *simple, int argc, char **argv)
{
	if (simple->operand_name && optind == argc)
		return twr_cli_usage(argv[0], "%s needs a %s", argv[0], simple->operand_name);
	if (simple->operand_name)
		simple->operand = argv[optind++];
	if (optind < argc)
		return twr_cli_usage(argv[0], "unexpected argument '%s'", argv[optind]);
	return TWR_EXIT_OK;
}

bool twr_simple_parse(struct twr_simple *simple, int argc, char **argv)
{
	const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ simple->seconds_option, required_argument, NULL, 's' },
		{ 0 },
	};
	int option;

	while (!simple->status && (option = getopt_long(argc, argv, ":h", options, NULL)) != -1) {
		if (option == 'h') {
			fputs(simple->help, stdout);
			return false;
		}
		if (option == 'j')
			simple->json = true;
		else if (option == 's')
			simple->status = take_seconds(simple, argv[0], optarg);
		else
			simple->status = twr_cli_bad_option(argv[0], option, argv);
	}
	if (!simple->status)
		simple->status = take_operand(simple, argc, argv);
	return !simple->status;
}
