// SPDX-License-Identifier: MIT
#include "image.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Those that decide which image a name means, or how to reach it. */
static const char image_options[] =
	" arch authfile cert-dir connection creds decryption-key disable-content-trust imagestore"
	" os platform pull quiet remote root rootfs runroot storage-driver tls-verify url variant ";

static void make_command(struct twr_words *out, const struct twr_command *command,
			 const struct twr_machine *machine)
{
	const struct twr_mount front = { machine->front, TWR_CONTAINER_FILES "/" TWR_FRONT_FILE };
	const struct twr_mount probe = { machine->probe, TWR_CONTAINER_FILES "/" TWR_PROBE_FILE };
	struct twr_option option;

	twr_command_copy(out, command, 0, command->subcommand);
	twr_words_split(out, "run --rm --network none --entrypoint", " ");
	twr_words_add(out, probe.target);
	twr_container_mount(out, &probe);
	twr_container_mount(out, &front);
	twr_for_each_option(&option, at, command) {
		if (twr_option_is(&option, image_options) && command->argv[at][1] == '-')
			twr_command_copy(out, command, at, at + option.words);
	}
	twr_words_add(out, command->argv[command->image]);
	twr_words_add(out, front.target);
}

/* Standard error stays, for the progress of a pull and for sudo. Standard input is the job's. */
static bool start(pid_t *pid, char *const *argv, int output)
{
	posix_spawn_file_actions_t actions;
	bool started;

	if (posix_spawn_file_actions_init(&actions))
		return false;
	started = !posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) &&
		  !posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY,
						    0) &&
		  !posix_spawnp(pid, argv[0], &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	return started;
}

/* Closes @input. */
static void read_answer(struct twr_words *answer, int input)
{
	FILE *file = fdopen(input, "r");
	char *word = NULL;
	size_t size = 0;

	if (!file) {
		close(input);
		return;
	}
	while (getdelim(&word, &size, '\0', file) > 0)
		twr_words_add(answer, word);
	free(word);
	fclose(file);
}

static void ask(struct twr_words *answer, char *const *argv)
{
	bool started;
	int ends[2];
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC))
		return;
	started = start(&pid, argv, ends[1]);
	close(ends[1]);
	read_answer(answer, ends[0]);
	if (started)
		waitpid(pid, NULL, 0);
}

bool twr_image_probe(struct twr_words *env, const struct twr_command *command,
		     const struct twr_machine *machine)
{
	struct twr_words argv = { 0 }, answer = { 0 };
	bool unfit;

	if (!*machine->probe || !*machine->front)
		return true;
	make_command(&argv, command, machine);
	ask(&answer, argv.at);
	unfit = answer.count && !strcmp(answer.at[0], TWR_PROBE_UNFIT);
	if (unfit || (answer.count && !strcmp(answer.at[0], TWR_PROBE_FIT)))
		twr_words_extend(env, answer.at + 1);
	twr_words_free(&argv);
	twr_words_free(&answer);
	return !unfit;
}
