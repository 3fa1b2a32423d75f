/* SPDX-License-Identifier: MIT */
/* The arguments of a subcommand that takes --json, and at most one time and one operand. */
#ifndef TWR_SIMPLE_H
#define TWR_SIMPLE_H

#include <stdbool.h>

/* How long `invite` and `join` allow a daemon that has only just been started. */
#define TWR_START_MS 3000

struct twr_simple {
	const char *help;
	const char *seconds_option; /* its long name, or NULL */
	const char *operand_name; /* NULL if it takes none */

	unsigned int seconds; /* holds the default */
	const char *operand;
	bool json;
	int status;
};

/* Returns whether the subcommand should run. If not, it exits with @status. */
bool twr_simple_parse(struct twr_simple *simple, int argc, char **argv);

#endif /* TWR_SIMPLE_H */
