// SPDX-License-Identifier: MIT
#include "command.h"

#include <errno.h>
#include <string.h>

#include "lib/error.h"

static bool is(const char *word, const char *text)
{
	return word && !strcmp(word, text);
}

static bool is_program(const char *word, const char *name)
{
	return word && is(basename(word), name);
}

static bool is_engine(const char *word)
{
	return is_program(word, "docker") || is_program(word, "podman");
}

/* Moves @at to the first operand. */
static int skip_options(int *at, char *const *argv, const struct twr_grammar *grammar)
{
	struct twr_option option;
	int found;

	while ((found = twr_option_read(&option, grammar, argv + *at)) > 0) {
		*at += option.words;
		if (is(argv[*at - option.words], "--"))
			return 0;
	}
	return found;
}

static int parse_sudo(struct twr_command *command)
{
	char *const *argv = command->argv;
	int at = 1, error = skip_options(&at, argv, &twr_sudo_grammar);

	if (error)
		return error;
	command->assignments = at;
	while (argv[at] && argv[at][0] != '/' && strchr(argv[at], '='))
		at++;
	command->program = at;
	return argv[at] ? 0 : twr_fail(-EINVAL, "sudo is given no command");
}

static int parse_engine(struct twr_command *command)
{
	char *const *argv = command->argv;
	int at = command->program + 1, error = skip_options(&at, argv, &twr_engine_grammar);

	if (error)
		return error;
	command->podman = is_program(argv[command->program], "podman");
	command->kind = TWR_COMMAND_UNCHANGED;
	command->subcommand = at;
	at += is(argv[at], "container");
	if (!argv[at] || is(argv[at], "exec"))
		return 0;
	if (!is(argv[at], "run") && !is(argv[at], "create"))
		return twr_fail(
			-EINVAL,
			"only run, create and exec can be put on Twinrail, not %s; for Compose, see `twinrail env --format compose`",
			argv[at]);
	command->options = ++at;
	error = skip_options(&at, argv, &twr_run_grammar);
	command->image = at;
	if (argv[at])
		command->kind = TWR_COMMAND_CONTAINER;
	return error;
}

int twr_command_parse(struct twr_command *command, char *const *argv)
{
	int error = 0;

	*command = (struct twr_command){ .argv = argv };
	if (is_program(argv[0], "sudo"))
		error = parse_sudo(command);
	if (!error && is_engine(argv[command->program]))
		error = parse_engine(command);
	return error;
}

bool twr_command_hides_container(const struct twr_command *command)
{
	for (char *const *word = command->argv + command->program; *word; word++) {
		if ((is_engine(*word) && is(word[1], "run")) || strstr(*word, "docker run ") ||
		    strstr(*word, "podman run "))
			return true;
	}
	return false;
}

void twr_command_copy(struct twr_words *out, const struct twr_command *command, int begin, int end)
{
	for (int at = begin; at < end; at++)
		twr_words_add(out, command->argv[at]);
}
