// SPDX-License-Identifier: MIT
/* twinrail top: takes the samples, and paces them. */
#include "top.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/wait.h"
#include "cli.h"
#include "term/screen.h"
#include "term/text.h"

/* Asking every member costs more than the counters do, and alerts change slowly. */
#define ALERTS_EVERY_MS 3000
#define ALERTS_PATIENCE_MS 700

static const char help[] =
	"Usage: twinrail top [--json] [--interval SECONDS] [--count N]\n"
	"Shows the live rates of this node's rails and jobs, whom your jobs wait for, the\n"
	"node's errors, and the health of the cluster. Press q to leave. Into a pipe it\n"
	"prints sample after sample.\n\n"
	"  --interval SECONDS  Between samples, from 0.1 to 3600; the default is 1\n"
	"  -n, --count N       Print N samples, and stop\n"
	"  --json              Print each sample as a line of JSON\n";

struct top {
	bool json;
	int interval_ms;
	unsigned int count; /* zero for no end */
	struct twr_gauges before, after;
	struct twr_alerts alerts;
	uint64_t alerts_until;
	struct twr_timed_groups groups;
};

static int take_interval(const struct twr_option *option, const char *text)
{
	struct top *top = option->context;
	char *end;
	double seconds = strtod(text, &end);

	if (*end || !(seconds >= 0.1 && seconds <= 3600))
		return twr_fail(-EINVAL, "--interval takes 0.1 to 3600 seconds, not '%s'", text);
	top->interval_ms = (int)(seconds * 1000);
	return 0;
}

static int advance(struct top *top)
{
	int error;

	twr_gauges_free(&top->before);
	top->before = top->after;
	error = twr_gauges_read(&top->after, TWR_STATUS_COUNT);
	if (error) {
		top->alerts_until = 0;
	} else if (!twr_deadline_left(top->alerts_until)) {
		twr_alerts_of_cluster(&top->alerts, &top->after.status, ALERTS_PATIENCE_MS);
		top->alerts_until = twr_deadline_after(ALERTS_EVERY_MS);
	}
	twr_groups_free(&top->groups);
	if (top->after.jobs.count && !twr_groups_find(&top->groups, true))
		twr_groups_fetch(&top->groups, 0);
	return error;
}

static struct twr_interval interval_of(const struct top *top)
{
	return (struct twr_interval){ &top->before, &top->after };
}

static uint64_t next_sample(const struct top *top)
{
	return top->after.at_ns + top->interval_ms * TWR_NS_PER_MS;
}

/* It outlasts a restart of the daemon. */
static int show(struct top *top)
{
	for (int error = 0;; error = advance(top)) {
		char *text = NULL;
		size_t size;
		FILE *out = open_memstream(&text, &size);
		bool more;

		if (!out) {
			twr_screen_close();
			return twr_cli_fail("out of memory");
		}
		if (error)
			twr_text_paragraph(out, "Health: unknown: %s", twr_last_error());
		else
			twr_top_print(out, interval_of(top), &top->alerts, &top->groups,
				      twr_text_wants_colour(stdout));
		fclose(out);
		more = twr_screen_wait(text, next_sample(top));
		free(text);
		if (!more) {
			twr_screen_close();
			return TWR_EXIT_OK;
		}
	}
}

static int print_samples(struct top *top)
{
	for (unsigned int done = 0; !top->count || done < top->count; done++) {
		poll(NULL, 0, twr_deadline_left(next_sample(top)));
		if (advance(top))
			return twr_cli_fail("%s", twr_last_error());
		if (done && !top->json)
			putchar('\n');
		if (top->json)
			twr_top_print_json(stdout, interval_of(top), &top->alerts, &top->groups);
		else
			twr_top_print(stdout, interval_of(top), &top->alerts, &top->groups,
				      twr_text_wants_colour(stdout));
		if (fflush(stdout))
			break;
	}
	return TWR_EXIT_OK;
}

int twr_cmd_top(int argc, char **argv)
{
	struct top top = { .interval_ms = 1000 };
	const struct twr_option options[] = {
		{ "json", .flag = &top.json },
		{ "interval", .take = take_interval, .context = &top },
		{ "count", .letter = 'n', .number = &top.count, .most = INT_MAX },
		{ 0 },
	};
	struct twr_arguments args = { .help = help, .options = options };
	int status;

	if (!twr_arguments_parse(&args, argc, argv))
		return args.status;
	if (advance(&top))
		status = twr_cli_fail("%s", twr_last_error());
	else if (!top.json && !top.count && twr_screen_open())
		status = show(&top);
	else
		status = print_samples(&top);
	twr_gauges_free(&top.before);
	twr_gauges_free(&top.after);
	twr_groups_free(&top.groups);
	return status;
}
