// SPDX-License-Identifier: MIT
/* twinrail copy: puts a file, a folder or a stream on the other nodes. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/format.h"
#include "base/wait.h"
#include "cli.h"
#include "copy/copy.h"
#include "term/json.h"
#include "term/text.h"

#define TERMINAL_PROGRESS_S 0.5
#define LOG_PROGRESS_S 5.0

static const char help[] =
	"Usage: twinrail copy [--json] [--to DIR] PATH [HOST...]\n"
	"       twinrail copy [--json] - [HOST...] -- COMMAND...\n"
	"Puts a file or a folder at the same path on every other node, or on each HOST,\n"
	"over the fast cables. It skips what is there, and resumes after an interruption.\n"
	"With -, it feeds standard input to COMMAND on each node instead:\n\n"
	"  docker save IMAGE | twinrail copy - -- docker load\n\n"
	"  --to DIR  Put it in the folder DIR there\n"
	"  --json    Print the summary as JSON\n";

static double seconds_since(uint64_t ns)
{
	return (double)(twr_monotonic_ns() - ns) / TWR_NS_PER_S;
}

/* The cursor goes back to the line's start, so that a complaint replaces it. */
static void show_progress(const struct twr_copy *copy)
{
	static double shown;
	double seconds = seconds_since(copy->started_ns), rate = (double)copy->done / seconds;
	uint64_t total = copy->source.wanted, left;
	bool terminal = isatty(STDERR_FILENO);
	char line[128];

	if (!copy->done || seconds < shown + (terminal ? TERMINAL_PROGRESS_S : LOG_PROGRESS_S))
		return;
	shown = seconds;
	left = total ? (uint64_t)((double)(total - copy->done) / rate) : 0;
	twr_print(line, "%s%s%s, %s/s", TWR_BYTES_TEXT(copy->done), total ? " of " : "",
		  total ? TWR_BYTES_TEXT(total) : "", TWR_BYTES_TEXT((uint64_t)rate));
	if (total)
		twr_extend(line, ", %" PRIu64 ":%02" PRIu64 " left", left / 60, left % 60);
	fprintf(stderr, terminal ? "%s\033[K\r" : "%s\n", line);
}

static int summarize(const struct twr_copy *copy, double seconds, bool as_json)
{
	const struct twr_copy_group *group = &copy->group;
	uint64_t bytes = copy->source.root ? copy->source.bytes : copy->done;
	uint64_t files = copy->source.files;
	struct twr_json json = { .out = stdout };
	unsigned int count = group->nodes->count - 1, failed = 0;

	for (unsigned int node = 1; node <= count; node++)
		failed += !!group->errors[node];
	if (isatty(STDERR_FILENO))
		fputs("\033[K", stderr);
	if (as_json) {
		twr_json_object(&json, NULL);
		twr_json_uint(&json, "files", files);
		twr_json_uint(&json, "bytes", bytes);
		twr_json_uint(&json, "sent_bytes", group->sent);
		twr_json_double(&json, "seconds", seconds, 3);
		twr_json_array(&json, "nodes");
		for (unsigned int node = 1; node <= count; node++) {
			twr_json_object(&json, NULL);
			twr_json_string(&json, "name", group->nodes->of[node].name);
			twr_json_string(&json, "error", group->errors[node]);
			twr_json_end(&json);
		}
		twr_json_end(&json);
		twr_json_end(&json);
	}
	if (failed || copy->source.failed)
		return twr_cli_fail("the copy is incomplete on %u of %u node%s",
				    copy->source.failed ? count : failed, count,
				    count > 1 ? "s" : "");
	if (as_json)
		return TWR_EXIT_OK;
	if (copy->source.root)
		printf("%" PRIu64 " file%s, ", files, files == 1 ? "" : "s");
	printf("%s, now on %u more node%s. Sent %s in %.1f s.\n", TWR_BYTES_TEXT(bytes), count,
	       count > 1 ? "s" : "", TWR_BYTES_TEXT(group->sent), seconds);
	return TWR_EXIT_OK;
}

/*
 * The other nodes should have the path that the user knows, so its links stay unresolved, except
 * those that a ".." depends on. The caller frees the result.
 */
static char *absolute(const char *path)
{
	twr_auto_free char *here = *path == '/' ? NULL : get_current_dir_name();
	twr_auto_words parts = { 0 };
	char *result = twr_must(strdup("/"));

	if (*path != '/' && !here)
		twr_die("cannot find the working folder: %s", strerror(errno));
	twr_words_split(&parts, here ?: "", "/");
	twr_words_split(&parts, path, "/");
	twr_for_each_word(part, &parts) {
		char *longer, *real;

		if (!strcmp(*part, "."))
			continue;
		longer = twr_asprintf("%s%s%s", result, result[1] ? "/" : "", *part);
		real = strcmp(*part, "..") ? NULL : realpath(longer, NULL);
		free(result);
		result = real ?: longer;
		if (real)
			free(longer);
	}
	return result;
}

/* A stream's command follows the first "--" after its "-". This cuts it from the arguments. */
static char **take_command(int *argc, char **argv)
{
	bool stream = false;

	for (int i = 1; i < *argc; i++) {
		if (stream && !strcmp(argv[i], "--")) {
			*argc = i;
			argv[i] = NULL;
			return argv + i + 1;
		}
		stream |= !strcmp(argv[i], "-");
	}
	return NULL;
}

static int run(const char *path, const char *to, char **command, char **names, bool json)
{
	static struct twr_copy copy = { .progress = show_progress };
	static struct twr_nodes nodes;
	uint64_t start = twr_monotonic_ns();
	twr_auto_words hosts = { 0 };
	int status = TWR_EXIT_OK;

	signal(SIGPIPE, SIG_IGN);
	twr_words_extend(&hosts, names);
	if ((!command && twr_source_open(&copy.source, path)) ||
	    twr_nodes_open(&nodes, "copy", &hosts, true))
		status = twr_cli_fail("%s", twr_last_error());
	else if (nodes.count < 2)
		status = twr_cli_fail("there is no other node to copy to");
	else if (nodes.count > TWR_MAX_RANKS)
		status = twr_cli_fail("a copy goes to at most %d nodes; name some",
				      TWR_MAX_RANKS - 1);
	else if (command)
		twr_copy_stream(&copy, &nodes, command);
	else if (!to)
		twr_copy_files(&copy, &nodes, copy.source.root);
	else /* A file's root is the folder that holds it, and a folder's is itself. */
		twr_copy_files(&copy, &nodes,
			       strcmp(copy.source.root, path) ?
				       to :
				       TWR_PATH("%s%s", to, strrchr(path, '/')));
	status = status ?: summarize(&copy, seconds_since(start), json);
	twr_nodes_close(&nodes);
	return status;
}

int twr_cmd_copy(int argc, char **argv)
{
	char **command = take_command(&argc, argv);
	twr_auto_free char *path = NULL, *folder = NULL;
	bool json = false, agent = false;
	const char *to = NULL;
	const struct twr_option options[] = {
		{ "json", .flag = &json },
		{ "to", .text = &to },
		{ "agent", .flag = &agent },
		{ 0 },
	};
	struct twr_arguments args = { .help = help, .options = options, .any_operands = true };

	if (!twr_arguments_parse(&args, argc, argv))
		return args.status;
	if (agent)
		return twr_copy_receive();
	if (!*args.operands || !**args.operands)
		return twr_cli_usage("copy", "copy needs a path");
	if (!strcmp(*args.operands, "-") != (command && *command))
		return twr_cli_usage("copy", "a stream is copied with - [HOST...] -- COMMAND...");
	if (command && to)
		return twr_cli_usage("copy", "--to is not for a stream");
	if (command && isatty(STDIN_FILENO))
		return twr_cli_usage("copy", "the stream must come from a pipe or a file");
	path = command ? NULL : absolute(*args.operands);
	folder = to ? absolute(to) : NULL;
	return run(path, folder, command, args.operands + 1, json);
}
