// SPDX-License-Identifier: MIT
#include "label.h"

#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/format.h"
#include "base/process.h"
#include "base/say.h"
#include "base/socket.h"
#include "base/wait.h"

#define VARIABLE "_TWINRAIL_LABEL"
#define CONTAINER_ID_LENGTH 64

static struct engine {
	const char *name;
	int listener; /* a link that labels a container connects to it */
} engines[] = { { "docker", -1 }, { "podman", -1 } };

/* It holds no uid, since sudo may make the command another user's. */
static struct twr_socket_name socket_of(const struct engine *engine)
{
	struct twr_socket_name name = { { .sun_family = AF_UNIX }, sizeof(name.address) };

	twr_format(name.address.sun_path + 1, sizeof(name.address.sun_path) - 1, "%s/%s",
		   getenv(VARIABLE), engine->name);
	return name;
}

static void add_labelled(struct twr_words *argv, const struct twr_command *command)
{
	twr_command_copy(argv, command, 0, command->options);
	twr_words_format(argv, "--label=%s", getenv(VARIABLE));
	twr_words_extend(argv, command->argv + command->options);
}

/* Each link has a folder of its own, so that a script finds no engine that is missing. */
static bool lead_to_link(struct engine *engine)
{
	struct twr_socket_name name = socket_of(engine);
	const char *program = twr_own_path();

	if (!twr_program_exists(engine->name))
		return false;
	engine->listener = twr_socket_listen(&name);
	putenv(twr_asprintf("PATH=%.*s/" TWR_LIBEXECDIR "/twinrail-label/%s:%s",
			    (int)(basename(program) - program - strlen("/bin/")), program,
			    engine->name, getenv("PATH")));
	return true;
}

void twr_label_job(struct twr_words *argv, const struct twr_command *command)
{
	bool linked = false;

	putenv(twr_asprintf(VARIABLE "=twinrail.run=%d-%llu", getpid(),
			    (unsigned long long)twr_monotonic_ns()));
	if (command->kind == TWR_COMMAND_CONTAINER) {
		add_labelled(argv, command);
		return;
	}
	twr_for_each(engine, engines, TWR_LENGTH(engines))
		linked |= command->kind == TWR_COMMAND_PROGRAM && lead_to_link(engine);
	if (!linked || !command->program) {
		twr_words_extend(argv, command->argv);
		return;
	}
	/* sudo would drop both, and takes none after a "--". */
	twr_command_copy(argv, command, 0,
			 command->assignments -
				 !strcmp(command->argv[command->assignments - 1], "--"));
	twr_words_format(argv, "PATH=%s", getenv("PATH"));
	twr_words_format(argv, VARIABLE "=%s", getenv(VARIABLE));
	twr_words_extend(argv, command->argv + command->assignments);
}

/* @engine is its program, with its own options. */
static int stop_with(const struct twr_words *engine, const char *verb)
{
	twr_auto_words list = { 0 }, order = { 0 }, found = { 0 };
	char said[4096];
	int error;

	twr_words_extend(&list, engine->at);
	twr_words_split(&list, TWR_TEXT("ps -q --no-trunc --filter label=%s", getenv(VARIABLE)),
			" ");
	error = twr_program_run((const char *const *)list.at, said, sizeof(said));
	twr_words_split(&found, error ? "" : said, " ");
	twr_words_extend(&order, engine->at);
	twr_words_add(&order, verb);
	/* An engine's warnings are among the words. */
	twr_for_each_word(id, &found) {
		if (strspn(*id, "0123456789abcdef") == CONTAINER_ID_LENGTH)
			twr_words_add(&order, *id);
	}
	if (order.count == engine->count + 1)
		return error;
	return twr_program_run((const char *const *)order.at, said, sizeof(said)) ?: 1;
}

int twr_label_stop(const struct twr_command *command, const char *verb)
{
	twr_auto_words words = { 0 };
	int result = 0;

	if (command->kind == TWR_COMMAND_CONTAINER && getenv(VARIABLE)) {
		twr_command_copy(&words, command, 0, command->subcommand);
		return stop_with(&words, verb);
	}
	/* Merely asking an engine can start it. */
	twr_for_each(engine, engines, TWR_LENGTH(engines)) {
		int found;

		if (poll(&(struct pollfd){ .fd = engine->listener, .events = POLLIN }, 1, 0) <= 0)
			continue;
		twr_command_copy(&words, command, 0, command->program);
		twr_words_add(&words, engine->name);
		found = stop_with(&words, verb);
		result = result < 0 || !found ? result : found;
		twr_words_free(&words);
	}
	return result;
}

/*
 * The real program is the first on PATH behind all links to this one, since a script's own link or
 * wrapper may lead here. The links' folders leave PATH, for a wrapper that looks for the next in turn.
 */
static void find_real(char real[PATH_MAX], const struct engine *engine)
{
	twr_auto_words all = { 0 }, kept = { 0 };
	twr_auto_free char *path = NULL;
	struct stat own, found;

	if (stat("/proc/self/exe", &own))
		twr_die("cannot find this program's file: %m");
	twr_words_split(&all, getenv("PATH") ?: "/usr/local/bin:/usr/bin", ":");
	twr_for_each_word(folder, &all) {
		const char *file = TWR_PATH("%s/%s", *folder, engine->name);
		bool runs = !stat(file, &found) && S_ISREG(found.st_mode) && !access(file, X_OK);

		if (runs && found.st_dev == own.st_dev && found.st_ino == own.st_ino) {
			*real = '\0';
			continue;
		}
		if (runs && !*real)
			twr_format(real, PATH_MAX, "%s", file);
		twr_words_add(&kept, *folder);
	}
	path = twr_words_join(&kept, ":");
	setenv("PATH", path, true);
}

static _Noreturn void become(const struct engine *engine, char *const *argv)
{
	struct twr_words words = { 0 };
	struct twr_command command;
	char real[PATH_MAX] = "";

	/* What we cannot read is for the engine to judge. */
	if (getenv(VARIABLE) && !twr_command_parse(&command, argv) &&
	    command.kind == TWR_COMMAND_CONTAINER) {
		struct twr_socket_name name = socket_of(engine);

		twr_socket_connect(&name);
		add_labelled(&words, &command);
		argv = words.at;
	}
	find_real(real, engine);
	execvp(*real ? real : engine->name, argv);
	twr_die("cannot run %s: %m", engine->name);
}

void twr_label_pass_to_engine(char *const *argv)
{
	twr_for_each(engine, engines, TWR_LENGTH(engines)) {
		if (*argv && !strcmp(basename(*argv), engine->name))
			become(engine, argv);
	}
}
