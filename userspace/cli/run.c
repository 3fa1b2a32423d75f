// SPDX-License-Identifier: MIT
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "cli.h"
#include "facts/enabled.h"
#include "launch.h"
#include "launch/image.h"
#include "launch/script.h"
#include "run_all.h"
#include "term/json.h"
#include "term/shell.h"
#include "top.h"

/* As a shell's. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

#define DISABLED TWR_DISABLE_VARIABLE "=1"

static const char help[] =
	"Usage: twinrail run [OPTION...] -- COMMAND...\n"
	"Runs a program with its NCCL on Twinrail. The command is the same on every node.\n"
	"For `docker run` or `podman run`, also behind sudo, it does that for the container.\n\n"
	"  -n, --dry-run      Print the command that would run, and start nothing\n"
	"  --json             With --dry-run, print it as {\"argv\": [...]}\n"
	"  --all              Run it on every node, with your ssh; this one is rank 0\n"
	"  --on HOST,...      Likewise on these nodes; the first is rank 0\n"
	"  --worker-arg WORD  Add WORD to the command on every rank but 0\n"
	"  --keep-going       Let the other ranks go on when one fails\n\n"
	"With --all or --on, {rank}, {nodes}, {head} and {addresses} are replaced.\n"
	"The exit status is the command's, or the first failure's; 126 or 127 if it\n"
	"cannot be started.\n";

struct run {
	bool dry, json;
	struct twr_command command;
	struct twr_launch_plan plan;
	struct twr_words argv;
};

/* Adds @words at @at, so that an enabled node's runtime and the preload stand aside too. */
static int stand_aside(struct run *run, int at, const char *words)
{
	twr_command_copy(&run->argv, &run->command, 0, at);
	twr_words_split(&run->argv, words, " ");
	twr_words_extend(&run->argv, run->command.argv + at);
	return 0;
}

/* A program */

/* sudo clears the environment, so only its own assignments and our variables count. */
static void read_program_recipe(struct run *run)
{
	const struct twr_command *command = &run->command;
	struct twr_launch_plan *plan = &run->plan;

	if (!command->program) {
		twr_words_extend(&plan->recipe, plan->own.at);
		return;
	}
	twr_settings_inherit(&plan->recipe, &plan->own);
	twr_command_copy(&plan->recipe, command, command->assignments, command->program);
}

static void add_env_program(struct twr_words *argv, const struct twr_job_settings *settings,
			    const char *program)
{
	twr_words_add(argv, "env");
	twr_words_extend(argv, settings->set.at);
	/* env would take this program for a variable. */
	if (strchr(program, '='))
		twr_words_split(argv, "sh|-c|exec \"$0\" \"$@\"", "|");
}

static void enter_environment(const struct twr_job_settings *settings)
{
	struct rlimit memlock;

	twr_settings_apply(settings);
	if (!getrlimit(RLIMIT_MEMLOCK, &memlock)) {
		memlock.rlim_cur = memlock.rlim_max;
		setrlimit(RLIMIT_MEMLOCK, &memlock);
	}
}

static int prepare_program(struct run *run)
{
	const struct twr_command *command = &run->command;
	struct twr_launch_plan *plan = &run->plan;
	int error;

	read_program_recipe(run);
	if (twr_settings_disabled(&plan->recipe))
		return stand_aside(run, command->program, command->program ? "env " DISABLED : "");
	error = twr_launch_survey(plan, false);
	if (!error)
		error = twr_launch_settle(plan, run->dry);
	if (error)
		return error;
	if (twr_command_is_mpirun(command))
		twr_say("under Open MPI each rank starts through %s, which every node must have",
			plan->machine.program);
	twr_command_copy(&run->argv, command, 0, command->program);
	if (run->dry || command->program)
		add_env_program(&run->argv, &plan->settings, command->argv[command->program]);
	else
		enter_environment(&plan->settings);
	twr_words_extend(&run->argv, command->argv + command->program);
	return 0;
}

/* A container */

static int read_container_recipe(struct run *run)
{
	const struct twr_command *command = &run->command;
	struct twr_launch_plan *plan = &run->plan;
	twr_auto_words warnings = { 0 };
	int error;

	twr_command_copy(&plan->own, command, command->assignments, command->program);
	twr_settings_inherit(&plan->recipe, &plan->own);
	error = twr_container_recipe(&plan->recipe, &warnings, command, &plan->own);
	twr_for_each_word(warning, &warnings)
		twr_say("%s", *warning);
	return error;
}

/* Our /etc/ld.so.preload must hide no other. */
static void keep_preloads(struct run *run)
{
	const struct twr_command *command = &run->command;

	if (!*run->plan.machine.front || twr_container_has_mount(command, TWR_CONTAINER_FRONT))
		return;
	if (twr_container_has_mount(command, TWR_CONTAINER_PRELOADS))
		twr_say("the command mounts a " TWR_CONTAINER_PRELOADS
			" of its own, which must name " TWR_CONTAINER_FRONT
			" for the container to be on Twinrail");
	else if (!run->dry && twr_image_keep_preloads(run->plan.machine.preloads, command))
		twr_say("if the image has a " TWR_CONTAINER_PRELOADS ", it is hidden: %s",
			twr_last_error());
}

static int prepare_container(struct run *run)
{
	struct twr_launch_plan *plan = &run->plan;
	int error = read_container_recipe(run);

	if (!error && twr_settings_disabled(&plan->recipe))
		return stand_aside(run, run->command.options, "--env " DISABLED);
	plan->site.container = true;
	plan->site.own_network = twr_container_has_own_network(&run->command);
	if (!error)
		error = twr_launch_survey(plan, false);
	if (!error)
		error = twr_launch_settle(plan, run->dry);
	if (error)
		return error;
	keep_preloads(run);
	twr_container_rewrite(&run->argv, &run->command, &plan->needs, &plan->machine,
			      &plan->settings);
	return 0;
}

/* Either */

static void warn_of_containers(const struct run *run)
{
	char *const *argv = run->command.argv + run->command.program;

	if (twr_settings_disabled(&run->plan.own) || run->command.starts_none ||
	    twr_node_is_enabled() || !twr_script_starts_containers(argv))
		return;
	twr_say("%s seems to start containers, and they will not be on Twinrail: this node is not enabled; run `twinrail enable` first",
		argv[0]);
}

static int prepare(struct run *run)
{
	twr_words_extend(&run->plan.own, environ);
	if (run->command.kind != TWR_COMMAND_CONTAINER)
		warn_of_containers(run);
	if (run->command.kind == TWR_COMMAND_PROGRAM)
		return prepare_program(run);
	if (run->command.kind == TWR_COMMAND_CONTAINER)
		return prepare_container(run);
	twr_words_extend(&run->argv, run->command.argv);
	return 0;
}

static void print_json(const struct twr_words *argv)
{
	struct twr_json json = { .out = stdout };

	twr_json_object(&json, NULL);
	twr_json_words(&json, "argv", argv);
	twr_json_end(&json);
}

/* This process becomes the command, so signals and the exit status are the command's own. */
static int execute(char *const *argv)
{
	int error;

	execvp(argv[0], argv);
	error = errno;
	/* Open MPI also looks for a rank's program in the working folder. */
	if (error == ENOENT && getenv("OMPI_COMM_WORLD_RANK"))
		execv(argv[0], argv);
	twr_say("cannot run %s: %s", argv[0], strerror(error));
	return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static int launch(struct run *run, char *const *argv)
{
	if (twr_command_parse(&run->command, argv))
		return twr_cli_usage("run", "%s", twr_last_error());
	if (prepare(run))
		return twr_cli_fail("%s", twr_last_error());
#ifndef TWR_GPU_TESTS_ONLY
	if (!run->dry && *run->plan.machine.socket_name && !*run->plan.machine.fault)
		twr_warn_if_degraded();
#endif
	if (!run->dry)
		return execute(run->argv.at);
	if (run->json)
		print_json(&run->argv);
	else
		twr_shell_line(stdout, run->argv.at);
	return TWR_EXIT_OK;
}

/* Several nodes */

static int take_hosts(const struct twr_option *option, const char *value)
{
	twr_auto_words hosts = { 0 };

	twr_words_split(&hosts, value, ",");
	twr_words_extend(option->context, hosts.at);
	return hosts.count ? 0 : twr_fail(-EINVAL, "--on needs a host");
}

static int take_word(const struct twr_option *option, const char *value)
{
	twr_words_add(option->context, value);
	return 0;
}

static int dispatch(struct run *run, struct twr_run_all *all, char *const *argv)
{
	if (!all->all && !all->hosts.count && (all->keep_going || all->worker_words.count))
		return twr_cli_usage("run", "--worker-arg and --keep-going need --all or --on");
	if (!all->all && !all->hosts.count)
		return launch(run, argv);
	if (run->dry && run->json)
		return twr_cli_usage("run", "--json describes one node's command; leave it out");
	all->dry = run->dry;
#ifdef TWR_GPU_TESTS_ONLY
	return twr_cli_fail("this build is for the GPU tests, and cannot reach other nodes");
#else
	return twr_run_all(all, argv);
#endif
}

int twr_cmd_run(int argc, char **argv)
{
	struct run run = { 0 };
	struct twr_run_all all = { 0 };
	const struct twr_option options[] = {
		{ "dry-run", .letter = 'n', .flag = &run.dry },
		{ "json", .flag = &run.json },
		{ "all", .flag = &all.all },
		{ "on", .take = take_hosts, .context = &all.hosts },
		{ "worker-arg", .take = take_word, .context = &all.worker_words },
		{ "keep-going", .flag = &all.keep_going },
		{ 0 },
	};
	struct twr_arguments args = { .help = help,
				      .options = options,
				      .operand = "command, after --",
				      .any_operands = true,
				      .in_order = true };
	int status;

#ifndef TWR_GPU_TESTS_ONLY
	if (argc == 2 && !strcmp(argv[1], "--agent"))
		return twr_run_agent(false);
	if (argc == 3 && !strcmp(argv[1], "--root") && !strcmp(argv[2], "--agent"))
		return twr_run_agent(true);
#endif
	status = twr_arguments_parse(&args, argc, argv) ? dispatch(&run, &all, args.operands) :
							  args.status;
	twr_words_free(&all.hosts);
	twr_words_free(&all.worker_words);
	twr_words_free(&run.argv);
	twr_launch_free(&run.plan);
	return status;
}
