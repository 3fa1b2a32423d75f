// SPDX-License-Identifier: MIT
/*
 * The coordinator of `twinrail run --all`. A thread for each rank prints its lines. The main thread
 * prints nothing meanwhile, so a full pipe or a paused terminal holds up neither pings nor a stop.
 */
#include "run_all.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/format.h"
#include "base/thread.h"
#include "base/utf8.h"
#include "base/wait.h"
#include "cli.h"
#include "control/protocol.h"
#include "launch/command.h"
#include "launch/settings.h"
#include "setup/nodes.h"
#include "term/text.h"

/* A longer line goes on in the next, so that memory has a bound. */
#define LONGEST_LINE (64 << 20)

struct line {
	FILE *out;
	char *text;
	size_t length, size;
	bool after_return;
};

struct rank {
	struct twr_reached *node;
	char address[INET_ADDRSTRLEN];
	pthread_t thread;
	struct line lines[2];
	int status;
	bool failed; /* by itself, and not because it was stopped */
	atomic_bool lost;
	char trouble[512];
	uint8_t buffer[TWR_AGENT_MESSAGE_MAX + 1];
};

/* A signal handler needs it too. */
static struct {
	const struct twr_run_all *options;
	struct twr_nodes nodes;
	struct rank *ranks;
	struct twr_alarm alarm;
	atomic_uint exited, done; /* counts of ranks */
	atomic_int status; /* the first failure's */
	atomic_bool stopping;
	int output_error; /* an errno */
} job;

#define for_each_rank(rank) twr_for_each(rank, job.ranks, job.nodes.count)

/* Returns whether this is a cause, and not an effect of stopping. */
static bool fail(int status, bool stops)
{
	bool stopped = stops ? atomic_exchange(&job.stopping, true) : job.stopping;

	if (!stopped)
		atomic_compare_exchange_strong(&job.status, &(int){ 0 }, status);
	twr_alarm_wake(&job.alarm);
	return !stopped;
}

static void interrupt(int number)
{
	twr_interrupted = number;
	fail(128 + number, true);
}

/* Output */

/* Tabs and colours pass. Other controls could hide a name, or another node's line. */
static void print_for_terminal(const struct line *line)
{
	for (const char *at = line->text, *end = at + line->length; at < end;) {
		size_t colour = strncmp(at, "\033[", 2) ? 0 : 2 + strspn(at + 2, "0123456789;");
		size_t passed = colour && at[colour] == 'm' ? colour + 1 : *at == '\t' || !*at;
		char shown[TWR_SHOWN_SIZE] = "";

		at += fwrite(at, 1, passed, line->out);
		if (!passed)
			twr_text_show(&at, shown);
		if (fputs(shown, line->out) < 0 || ferror(line->out))
			return;
	}
}

/* Both streams may lead to one place, so the lock of one serves for both. */
static void end_line(const struct rank *rank, struct line *line)
{
	flockfile(stdout);
	twr_text_print(line->out, rank->node->name);
	fputs(": ", line->out);
	if (line->length && isatty(fileno(line->out)))
		print_for_terminal(line);
	else if (line->length)
		fwrite(line->text, 1, line->length, line->out);
	if (fputc('\n', line->out) < 0 || fflush(line->out) || ferror(line->out)) {
		job.output_error = errno;
		fail(TWR_EXIT_FAILURE, true);
	}
	funlockfile(stdout);
	line->length = 0;
}

/* A carriage return ends a line too, or a progress bar would show only when it is full. */
static void take_output(const struct rank *rank, struct line *line, const char *bytes, size_t count)
{
	twr_for_each(byte, bytes, count) {
		bool ends = *byte == '\n' || *byte == '\r';

		if (ends ? line->length || (*byte == '\n' && !line->after_return) :
			   line->length == LONGEST_LINE) {
			end_line(rank, line);
			line->after_return = *byte == '\r';
		} else if (*byte == '\n') {
			line->after_return = false;
		}
		if (ends)
			continue;
		if (line->length + 2 > line->size) {
			line->size = 2 * line->size + BUFSIZ;
			line->text = twr_must(realloc(line->text, line->size));
		}
		line->text[line->length++] = *byte;
		line->text[line->length] = '\0';
	}
}

static void *follow(void *context)
{
	struct rank *rank = context;
	struct twr_remote *remote = &rank->node->remote;
	struct twr_run_message news = { 0 };

	while (news.kind != TWR_RUN_DONE &&
	       twr_run_receive(remote->from, rank->buffer, &news, TWR_AGENT_SILENCE_MS)) {
		twr_remote_listen(remote);
		if (news.kind == TWR_RUN_OUTPUT || news.kind == TWR_RUN_ERRORS)
			take_output(rank, &rank->lines[news.kind == TWR_RUN_ERRORS], news.bytes,
				    news.length);
		if (news.kind != TWR_RUN_EXITED)
			continue;
		rank->status = (uint8_t)*news.bytes;
		rank->failed = rank->status && fail(rank->status, !job.options->keep_going);
		job.exited++;
		twr_alarm_wake(&job.alarm);
	}
	rank->lost = news.kind != TWR_RUN_DONE;
	twr_print(rank->trouble, "%s", rank->lost ? "the connection was lost" : news.bytes);
	if (*rank->trouble)
		fail(TWR_EXIT_FAILURE, !job.options->keep_going);
	twr_for_each(line, rank->lines, TWR_LENGTH(rank->lines)) {
		if (line->length)
			end_line(rank, line);
		free(line->text);
	}
	job.exited += rank->status < 0;
	job.done++;
	twr_alarm_wake(&job.alarm);
	return NULL;
}

/* Starting */

/* After a failure nothing more is sent, so that a command never starts with a word missing. */
static void order(const struct rank *rank, enum twr_run_kind kind, const char *text)
{
	int *to = &rank->node->remote.to;

	if (*to >= 0 && !twr_run_send(*to, kind, text, strlen(text), TWR_AGENT_SILENCE_MS))
		twr_release_fd(to);
}

/* Users' names may differ between nodes, so the home folder stands for each one's own. */
static int send_surroundings(bool as_root)
{
	twr_auto_words own = { 0 }, variables = { 0 };
	twr_auto_free char *folder = get_current_dir_name();

	if (!folder)
		return twr_fail(-errno, "cannot find the working folder: %m");
	if (!strcmp(folder, getenv("HOME") ?: ""))
		*folder = '\0';
	twr_words_extend(&own, environ);
	twr_settings_inherit(&variables, &own);
	if (!as_root)
		twr_env_import(&variables, "PATH", &own);
	for_each_rank(rank) {
		twr_for_each_word(variable, &variables) {
			if (*variable != twr_env_find(&variables, TWR_SOCKET_VARIABLE))
				order(rank, TWR_RUN_VARIABLE, *variable);
		}
		order(rank, TWR_RUN_PREPARE, folder);
	}
	return twr_settings_check(&variables);
}

static int await_ready(struct rank *rank)
{
	struct twr_run_message news;

	if (!twr_run_receive(rank->node->remote.from, rank->buffer, &news, TWR_AGENT_SILENCE_MS))
		return twr_fail(-ECONNRESET, "%s: the connection was lost", rank->node->name);
	if (news.kind != TWR_RUN_READY)
		return twr_fail(-EIO, "%s: %s", rank->node->name, news.bytes);
	/* It may go into a script, so it must be an address and nothing else. */
	if (inet_pton(AF_INET, news.bytes, &(struct in_addr){ 0 }) == 1)
		twr_print(rank->address, "%s", news.bytes);
	return 0;
}

static int print_address(FILE *out, const struct rank *rank)
{
	fputs(rank->address, out);
	return *rank->address ?
		       0 :
		       twr_fail(-ENXIO, "%s has no address for a job; run 'twinrail setup'",
				rank->node->name);
}

static int print_value(FILE *out, char initial, const struct rank *rank)
{
	int error = 0;

	if (initial == 'r' || initial == 'n')
		fprintf(out, "%u",
			initial == 'r' ? (unsigned int)(rank - job.ranks) : job.nodes.count);
	else if (initial == 'h')
		error = print_address(out, job.ranks);
	for (unsigned int i = 0; initial == 'a' && !error && i < job.nodes.count; i++) {
		fputs(i ? "," : "", out);
		error = print_address(out, &job.ranks[i]);
	}
	return error;
}

/* Returns the length of the placeholder that @text begins with, or zero. */
static size_t placeholder(const char *text)
{
	static const char *const names[] = { "{rank}", "{nodes}", "{head}", "{addresses}" };

	twr_for_each(name, names, TWR_LENGTH(names)) {
		if (!strncmp(text, *name, strlen(*name)))
			return strlen(*name);
	}
	return 0;
}

static int send_word(const struct rank *rank, const char *word)
{
	twr_auto_free char *text = NULL;
	size_t length;
	FILE *out = twr_must(open_memstream(&text, &length));
	int error = 0;

	while (*word && !error) {
		size_t plain = placeholder(word),
		       doubled = *word == '{' ? placeholder(word + 1) : 0;

		if (doubled && word[doubled + 1] == '}') {
			fwrite(word + 1, 1, doubled, out);
			word += doubled + 2;
		} else if (plain) {
			error = print_value(out, word[1], rank);
			word += plain;
		} else {
			fputc(*word++, out);
		}
	}
	fclose(out);
	order(rank, TWR_RUN_WORD, text);
	return error;
}

/* No rank starts unless all can. */
static int prepare(char *const *argv, bool as_root)
{
	int error = twr_nodes_open(&job.nodes, as_root ? "run --root" : "run", &job.options->hosts,
				   false);

	twr_remote_forget_password();
	if (error)
		return error;
	job.ranks = twr_zalloc(job.nodes.count, sizeof(*job.ranks));
	for_each_rank(rank) {
		rank->node = &job.nodes.of[rank - job.ranks];
		rank->lines[0].out = stdout;
		rank->lines[1].out = stderr;
		rank->status = -1;
	}
	error = send_surroundings(as_root);
	for_each_rank(rank)
		error = error ?: await_ready(rank);
	for_each_rank(rank) {
		for (char *const *word = argv; *word && !error; word++)
			error = send_word(rank, *word);
		twr_for_each_word(word, &job.options->worker_words)
			error = error ?: rank == job.ranks ? 0 : send_word(rank, *word);
	}
	return !error && job.stopping ? twr_fail(-EINTR, "interrupted") : error;
}

/* Running */

/* An agent takes the first order to end that it gets, and any other as a ping. */
static void supervise(void)
{
	for_each_rank(rank) {
		order(rank, job.options->dry ? TWR_RUN_SHOW : TWR_RUN_START, "");
		if (twr_thread_start(&rank->thread, "rank", follow, rank))
			twr_die("cannot start a thread");
	}
	while (job.done < job.nodes.count) {
		enum twr_run_kind kind =
			job.exited == job.nodes.count ? TWR_RUN_RELEASE : TWR_RUN_PING;

		for_each_rank(rank)
			order(rank, job.stopping || rank->lost ? TWR_RUN_STOP : kind, "");
		twr_alarm_sleep(&job.alarm, TWR_AGENT_PING_MS * TWR_NS_PER_MS);
	}
	for_each_rank(rank)
		pthread_join(rank->thread, NULL);
}

static void report(const struct rank *rank)
{
	struct twr_remote *remote = &rank->node->remote;

	if (rank->lost)
		twr_remote_close(remote);
	if (rank->failed)
		twr_say("%s: rank %td exited with status %d%s", rank->node->name, rank - job.ranks,
			rank->status,
			job.stopping && job.nodes.count > 1 ? ", so all were stopped" : "");
	if (*rank->trouble)
		twr_say("%s: %s%s%s", rank->node->name, rank->trouble,
			rank->lost && *remote->said ? ": " : "", rank->lost ? remote->said : "");
}

int twr_run_all(const struct twr_run_all *options, char *const *argv)
{
	/* A second signal ends this process at once, and the agents then finish by themselves. */
	const struct sigaction action = { .sa_handler = interrupt, .sa_flags = SA_RESETHAND };
	struct twr_command command;
	bool as_root;

	if (twr_command_parse(&command, argv))
		return twr_cli_usage("run", "%s", twr_last_error());
	job.options = options;
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	/* nohup has set it to be ignored. */
	if (signal(SIGHUP, SIG_IGN) != SIG_IGN)
		sigaction(SIGHUP, &action, NULL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	/* Only root can stop root's processes. Under sudo, ssh is the user's, and rights must match. */
	as_root = !options->dry && (command.program || (!geteuid() && getenv("SUDO_USER")));
	/* A second, bare sudo would only forget who the user is. */
	if (prepare(argv + (as_root && command.program == 1), as_root)) {
		fail(twr_cli_fail("%s", twr_last_error()), true);
	} else {
		supervise();
		for_each_rank(rank)
			report(rank);
	}
	twr_nodes_close(&job.nodes);
	free(job.ranks);
	/* main() reports a stream that has failed, by errno. */
	errno = job.output_error;
	return job.status;
}
