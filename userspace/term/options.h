/* SPDX-License-Identifier: MIT */
/* Reads a command's arguments by a table of its options. -h and --help need no row. */
#ifndef TWR_TERM_OPTIONS_H
#define TWR_TERM_OPTIONS_H

#include <stdbool.h>

#define TWR_MAX_OPTIONS 24

/* A row sets one of @flag, @text, @number and @take. A row with no name ends the table. */
struct twr_option {
	const char *name;
	bool *flag;
	const char **text; /* which may not be empty */
	unsigned int *number; /* from 1 to @most */
	/* Returns 0, or -errno with the whole complaint in twr_last_error(). */
	int (*take)(const struct twr_option *option, const char *value);
	void *context;
	unsigned int most;
	char letter;
	bool bare; /* @take gets no value */
};

struct twr_arguments {
	const char *help;
	const struct twr_option *options;
	const char *operand; /* what its one operand is, or NULL */
	bool any_operands;
	bool in_order; /* the first operand ends the options */

	/* The results. */
	char **operands; /* ends with NULL */
	bool helped; /* @help was asked for, and has been printed unless it is NULL */
	int status;
};

/* Returns 0, or -EINVAL with the cause in twr_last_error(). */
int twr_arguments_read(struct twr_arguments *arguments, int argc, char **argv);
/* For the subcommand argv[0], with any complaint printed. If false, it exits with @status. */
bool twr_arguments_parse(struct twr_arguments *arguments, int argc, char **argv);

#endif /* TWR_TERM_OPTIONS_H */
