// SPDX-License-Identifier: MIT
#include "setup.h"

#include <errno.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/error.h"
#include "base/process.h"
#include "cli.h"
#include "setup/coordinator.h"
#include "term/text.h"

static const char setup_help[] =
	"Usage: twinrail setup [HOST...] [OPTION...]\n"
	"Makes one cluster of this node and each HOST, which it reaches with your ssh.\n"
	"Shows a plan for the addresses and MTUs of the RDMA ports, asks once, applies\n"
	"it, proves every rail, and rolls back if that fails. With no HOST it takes the\n"
	"nodes that it hears on its cables. The plan includes one address for each node,\n"
	"which every member can reach, and 'twinrail enable'. Uses sudo on each node.\n\n"
	"  -y, --yes      Do not ask\n"
	"  -n, --dry-run  Show the plan, and stop\n"
	"  --undo         Put back what was there before the first set-up\n"
	"  --local        This node alone, with no ssh\n"
	"  --no-enable    Leave Docker and podman as they are\n"
	"  --no-address   Give out no cluster addresses, and leave the firewall alone\n"
	"  --retest-mtu   Try jumbo frames again where they were dropped before\n"
	"  --json         The plan and the result, as JSON\n";

#define SWITCH_OPTIONS                                                                  \
	"Reaches the cluster's nodes, and each HOST, with your ssh, and uses sudo on\n" \
	"each. Shows a plan, asks once, and restarts no container.\n\n"                 \
	"  -y, --yes      Do not ask\n"                                                 \
	"  -n, --dry-run  Show the plan, and stop\n"                                    \
	"  --local        This node alone, with no ssh\n"                               \
	"  --json         The plan and the result, as JSON\n"

static const char enable_help[] =
	"Usage: twinrail enable [HOST...] [OPTION...]\n"
	"Gives Twinrail to every new container with a GPU and the host's network.\n" SWITCH_OPTIONS;

static const char disable_help[] =
	"Usage: twinrail disable [HOST...] [OPTION...]\n"
	"Takes back 'twinrail enable'. Containers that were made meanwhile keep working.\n" SWITCH_OPTIONS;

/* The plan is part of the question, so it goes where that does. */
static FILE *screen(const struct twr_setup_run *run)
{
	return run->json ? stderr : stdout;
}

static bool is_shown(const struct twr_setup_run *run)
{
	return !run->json || !(run->yes || run->dry_run);
}

static void tell(const struct twr_setup_run *run, const char *text)
{
	if (!run->json)
		twr_text_hang(stdout, "", text);
	fflush(stdout);
}

static enum twr_setup_result refuse(struct twr_setup_run *run)
{
	twr_words_add(&run->errors, twr_last_error());
	return TWR_SETUP_REFUSED;
}

static bool consents(struct twr_setup_run *run)
{
	char answer[64] = "", word[sizeof(answer)] = "";

	if (run->yes)
		return true;
	fputs("Go ahead? [y/N] ", screen(run));
	fflush(screen(run));
	if (!fgets(answer, sizeof(answer), stdin) || !isatty(STDIN_FILENO))
		fputc('\n', screen(run));
	sscanf(answer, "%63s", word);
	if (!strcasecmp(word, "y") || !strcasecmp(word, "yes"))
		return true;
	twr_words_add(&run->errors,
		      *answer || twr_interrupted ?
			      "nothing was changed" :
			      "there was no answer, so nothing was changed; give --yes");
	return false;
}

static enum twr_setup_result roll_back(struct twr_setup_run *run, bool was_committing)
{
	enum twr_setup_result result = TWR_SETUP_ROLLED_BACK;
	struct twr_agents *agents = &run->agents;
	bool whole;

	twr_words_add(&run->errors, twr_last_error());
	tell(run, "That failed. Rolling back...");
	whole = !twr_agents_order(agents, TWR_ORDER_ROLL_BACK);
	for (unsigned int i = 0; i < agents->site.count; i++) {
		const struct twr_agent *agent = &agents->of[i];
		const char *name = agents->site.nodes[i].name;

		if (agent->lost && !was_committing) {
			twr_words_format(&run->errors, "%s rolls back by itself within %d s", name,
					 TWR_AGENT_SILENCE_MS / 1000);
		} else if (*agent->failure) {
			twr_words_format(
				&run->errors,
				"%s may not be as it was: %s; run 'twinrail setup' again, or with --undo",
				name, agent->failure);
			result = TWR_SETUP_FAILED;
		}
	}
	twr_words_add(&run->errors,
		      whole ? "every node is as it was" : "the other nodes are as they were");
	return result;
}

static int try_out(struct twr_setup_run *run)
{
	struct twr_agents *agents = &run->agents;
	struct twr_words shown = run->plan.notes, news = { 0 };
	int error;

	run->plan.notes = news;
	tell(run, "Applying...");
	error = twr_coordinator_try_jumbo(agents, &run->plan);
	twr_for_each_word(note, &run->plan.notes) {
		if (!twr_words_have(&shown, *note))
			twr_words_add(&news, *note);
	}
	if (!run->json)
		twr_setup_print_notes(stdout, &news);
	twr_words_free(&run->plan.notes);
	twr_words_extend(&shown, news.at);
	twr_words_free(&news);
	run->plan.notes = shown;
	error = error						  ?:
			twr_coordinator_apply(agents, &run->plan) ?:
			twr_coordinator_join(agents, &run->plan);
	if (!error)
		tell(run, "Proving the rails...");
	return error ?: twr_coordinator_prove(agents, &run->plan, &run->rails);
}

static void conclude(const struct twr_setup_run *run, const char *what)
{
	if (run->agents.site.count > 1)
		tell(run, TWR_TEXT("%s %u rail%s proved between %u nodes.", what, run->rails,
				   run->rails == 1 ? " is" : "s are", run->agents.site.count));
	else
		tell(run,
		     TWR_TEXT(
			     "%s No other node took part, so no new rail was proved. To join nodes without ssh, use 'twinrail invite' and 'twinrail join'.",
			     what));
}

static enum twr_setup_result enable_or_disable(struct twr_setup_run *run)
{
	if (twr_setup_plan_engines(run))
		return refuse(run);
	run->planned = true;
	if (is_shown(run))
		twr_setup_print_engines(screen(run), run);
	if (run->dry_run || !twr_setup_changes_engines(run))
		return run->dry_run ? TWR_SETUP_PLANNED : TWR_SETUP_UNCHANGED;
	if (!consents(run))
		return TWR_SETUP_DECLINED;
	if (!twr_setup_switch_engines(run))
		return TWR_SETUP_FAILED;
	tell(run, run->undo ? "Disabled. A running container keeps Twinrail until it stops." :
			      "Enabled, and 'twinrail disable' takes it back.");
	return TWR_SETUP_DONE;
}

static enum twr_setup_result set_up(struct twr_setup_run *run)
{
	struct twr_agents *agents = &run->agents;

	if (!run->dry_run && twr_coordinator_check_idle(agents))
		return refuse(run);
	if (twr_coordinator_plan(agents, &run->plan))
		return refuse(run);
	if (agents->site.count == 1 && !run->local) {
		twr_fail(
			0,
			agents->site.partial ?
				"no other node was reached; name the nodes as your ssh knows them: twinrail setup HOST..., or give --local" :
				"this node hears no other; check the cable and that Twinrail runs at its other end, or name the nodes: twinrail setup HOST...");
		return refuse(run);
	}
	run->planned = true;
	twr_setup_offer_engines(run);
	if (twr_coordinator_check_idle(agents))
		twr_words_format(&run->plan.notes, "Set-up would refuse now: %s.",
				 twr_last_error());
	if (is_shown(run))
		twr_setup_print_plan(screen(run), run);
	if (run->dry_run)
		return TWR_SETUP_PLANNED;
	if (twr_setup_plan_is_empty(&run->plan, &agents->site) && !twr_setup_changes_engines(run)) {
		if (twr_coordinator_prove(agents, &run->plan, &run->rails)) {
			twr_fail(0, "the settings are right, but %s; see 'twinrail doctor'",
				 twr_last_error());
			return refuse(run);
		}
		conclude(run, "Nothing to change.");
		return TWR_SETUP_UNCHANGED;
	}
	if (!consents(run))
		return TWR_SETUP_DECLINED;
	if (twr_agents_order(agents, TWR_ORDER_CONFIRM))
		return refuse(run);
	if (try_out(run))
		return roll_back(run, false);
	if (twr_coordinator_commit(agents))
		return roll_back(run, true);
	if (!twr_setup_switch_engines(run)) {
		twr_words_add(&run->errors, "the rest of the plan is done");
		return TWR_SETUP_FAILED;
	}
	conclude(run, "Done, and 'twinrail setup --undo' takes it back.");
	return TWR_SETUP_DONE;
}

static enum twr_setup_result undo(struct twr_setup_run *run)
{
	struct twr_agents *agents = &run->agents;
	bool any = false;

	for (unsigned int i = 0; i < agents->site.count; i++) {
		const struct twr_survey *node = &agents->site.nodes[i];

		any |= node->recorded;
		if (*node->undo_fault) {
			twr_fail(0, "%s: %s", node->name, node->undo_fault);
			return refuse(run);
		}
	}
	if (any && !run->dry_run && twr_coordinator_check_idle(agents))
		return refuse(run);
	run->planned = true;
	twr_setup_offer_engines(run);
	any |= twr_setup_changes_engines(run);
	if (is_shown(run))
		twr_setup_print_undo(screen(run), run);
	if (run->dry_run || !any)
		return run->dry_run ? TWR_SETUP_PLANNED : TWR_SETUP_UNCHANGED;
	if (!consents(run))
		return TWR_SETUP_DECLINED;
	if (twr_agents_order(agents, TWR_ORDER_CONFIRM))
		return refuse(run);
	if (!twr_setup_switch_engines(run))
		return TWR_SETUP_FAILED;
	if (twr_agents_order(agents, TWR_ORDER_UNDO)) {
		refuse(run);
		return TWR_SETUP_FAILED;
	}
	tell(run, "Undone.");
	return TWR_SETUP_DONE;
}

static void interrupt(int number)
{
	twr_interrupted = number;
}

static int carry_out(struct twr_setup_run *run)
{
	const struct sigaction action = { .sa_handler = interrupt };
	int error;

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGHUP, &action, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	run->agents.unsurveyed = run->local && !run->network;
	error = twr_agents_gather(&run->agents, &run->hosts, run->local,
				  run->network && !run->undo && !run->hosts.count);
	if (error)
		run->result = refuse(run);
	else if (!run->network)
		run->result = enable_or_disable(run);
	else
		run->result = run->undo ? undo(run) : set_up(run);
	if (error == -EHOSTUNREACH && run->network && !run->undo)
		twr_words_add(
			&run->errors,
			"if ssh cannot be made to work, run 'twinrail setup --local' on each node, then 'twinrail invite' and 'twinrail join'");
	if (run->json)
		twr_setup_print_json(run);
	else if (!run->planned)
		twr_setup_print_notes(stdout, &run->agents.notes);
	fflush(stdout);
	twr_for_each_word(text, &run->errors)
		twr_text_hang(stderr, "twinrail: ", *text);
	twr_agents_close(&run->agents);
	return run->errors.count ? TWR_EXIT_FAILURE : TWR_EXIT_OK;
}

/* Returns an exit status, or -1 to go on. */
static int parse(struct twr_setup_run *run, int argc, char **argv)
{
	enum {
		ONLY_FOR_SETUP = 4
	};
	bool no_enable = false;
	const struct twr_option options[] = {
		{ "undo", .flag = &run->undo },
		{ "retest-mtu", .flag = &run->agents.site.retest_mtu },
		{ "no-address", .flag = &run->agents.site.no_address },
		{ "no-enable", .flag = &no_enable },
		{ "yes", .letter = 'y', .flag = &run->yes },
		{ "dry-run", .letter = 'n', .flag = &run->dry_run },
		{ "local", .flag = &run->local },
		{ "json", .flag = &run->json },
		{ 0 },
	};
	struct twr_arguments args = { .any_operands = true };

	run->network = !strcmp(argv[0], "setup");
	run->undo = !strcmp(argv[0], "disable");
	args.help = run->network ? setup_help : run->undo ? disable_help : enable_help;
	args.options = options + (run->network ? 0 : ONLY_FOR_SETUP);
	if (!twr_arguments_parse(&args, argc, argv))
		return args.status;
	run->engines = !no_enable;
	for (char **host = args.operands; *host; host++) {
		const char *fault = twr_host_fault(*host);

		if (fault)
			return twr_cli_usage(argv[0], "'%s' is no host: %s", *host, fault);
		twr_words_add_once(&run->hosts, *host);
	}
	if (run->local && run->hosts.count)
		return twr_cli_usage(argv[0], "--local takes no HOST");
	if (run->undo && run->agents.site.retest_mtu)
		return twr_cli_usage(argv[0], "--undo and --retest-mtu do not go together");
	if (run->undo && run->agents.site.no_address)
		return twr_cli_usage(argv[0], "--undo and --no-address do not go together");
	return -1;
}

static int run_again_as_root(char **argv)
{
	twr_auto_words command = { 0 };

	twr_words_split(&command, "sudo --", " ");
	twr_words_add(&command, twr_own_path());
	twr_words_extend(&command, argv);
	execvp(command.at[0], command.at);
	return twr_cli_fail("%s needs root, and cannot run sudo: %s", argv[0], strerror(errno));
}

int twr_cmd_setup(int argc, char **argv)
{
	static struct twr_setup_run run;
	int status;

	if (argc == 2 && !strcmp(argv[1], "--agent"))
		return twr_agent_main();
	status = parse(&run, argc, argv);
	if (status >= 0)
		return status;
	return geteuid() ? run_again_as_root(argv) : carry_out(&run);
}
