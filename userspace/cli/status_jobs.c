// SPDX-License-Identifier: MIT
#include "status_jobs.h"

#include <inttypes.h>
#include <pwd.h>
#include <string.h>

#include "cli.h"
#include "table.h"

#define JOB_COLUMNS 6

static const char *const part_names[TWR_JOB_PARTS] = {
	[TWR_JOB_NATIVE] = "native",
	[TWR_JOB_FRONT] = "front",
	[TWR_JOB_PLUGIN] = "plugin",
};

static bool has_front(const struct twr_job_report *report)
{
	return report->parts & 1U << TWR_JOB_FRONT;
}

/* The front serves a call with a native one, which must not show a second time. */
static bool uses(const struct twr_job_report *report, enum twr_job_part part)
{
	return report->parts & 1U << part && !(part == TWR_JOB_NATIVE && has_front(report));
}

static uint64_t served(const struct twr_job_report *report)
{
	return report->calls[has_front(report) ? TWR_CALLS_SERVED : TWR_CALLS_NATIVE];
}

static void json_job(struct twr_json *json, const struct twr_job *job)
{
	const struct twr_job_report *report = &job->report;

	twr_json_object(json, NULL);
	twr_json_uint(json, "pid", job->pid);
	twr_json_uint(json, "uid", job->uid);
	twr_json_string(json, "program", report->program);
	twr_json_array(json, "uses");
	for (unsigned int part = 0; part < TWR_JOB_PARTS; part++) {
		if (uses(report, part))
			twr_json_string(json, NULL, part_names[part]);
	}
	twr_json_end(json);
	twr_json_uint(json, "served", served(report));
	twr_json_uint(json, "forwarded", report->calls[TWR_CALLS_FORWARDED]);
	twr_json_array(json, "rails");
	for (unsigned int i = 0; i < report->rail_count; i++) {
		twr_json_object(json, NULL);
		twr_json_string(json, "peer", report->rails[i].peer);
		twr_json_uint(json, "id", report->rails[i].id);
		twr_json_uint(json, "tx_bytes", report->rails[i].tx_bytes);
		twr_json_end(json);
	}
	twr_json_end(json);
	twr_json_end(json);
}

void twr_status_json_jobs(struct twr_json *json, const struct twr_job_list *list)
{
	twr_json_array(json, "jobs");
	for (size_t i = 0; i < list->count; i++)
		json_job(json, &list->jobs[i]);
	twr_json_end(json);
}

static void uses_cell(struct twr_text_table *table, const struct twr_job_report *report)
{
	char text[64] = "";

	for (unsigned int part = 0; part < TWR_JOB_PARTS; part++) {
		if (uses(report, part))
			snprintf(text + strlen(text), sizeof(text) - strlen(text), "%s%s",
				 *text ? "+" : "", part_names[part]);
	}
	twr_table_cell(table, "%s", text);
}

static void job_cells(struct twr_text_table *table, const struct twr_job *job)
{
	const struct passwd *user = getpwuid(job->uid);

	twr_table_cell(table, "%" PRIu32, job->pid);
	if (user)
		twr_table_cell(table, "%s", user->pw_name);
	else
		twr_table_cell(table, "%" PRIu32, job->uid);
	twr_table_cell(table, "%s", job->report.program);
	uses_cell(table, &job->report);
	twr_table_cell(table, "%" PRIu64, served(&job->report));
	twr_table_cell(table, "%" PRIu64, job->report.calls[TWR_CALLS_FORWARDED]);
}

static void blank_cells(struct twr_text_table *table, unsigned int count)
{
	while (count--)
		twr_table_cell(table, "%s", "");
}

/* A row for each rail. Only the first has the job's own cells. */
static void job_rows(struct twr_text_table *table, const struct twr_job *job)
{
	job_cells(table, job);
	if (!job->report.rail_count)
		blank_cells(table, table->column_count - JOB_COLUMNS);
	for (unsigned int i = 0; i < job->report.rail_count; i++) {
		blank_cells(table, i ? JOB_COLUMNS : 0);
		twr_table_cell(table, "%s", job->report.rails[i].peer);
		twr_table_cell(table, "%u", job->report.rails[i].id);
		twr_table_bytes(table, job->report.rails[i].tx_bytes);
	}
}

int twr_status_print_jobs(const struct twr_job_list *list)
{
	static const struct twr_column columns[] = {
		{ "PID", true },   { "USER", false },  { "PROGRAM", false },
		{ "USES", false }, { "SERVED", true }, { "FORWARDED", true },
		{ "PEER", false }, { "RAIL", true },   { "SENT", true },
	};
	struct twr_text_table table = {
		.columns = columns,
		.column_count = sizeof(columns) / sizeof(*columns),
	};

	putchar('\n');
	if (!list->count) {
		puts("No job is running.");
		return TWR_EXIT_OK;
	}
	for (size_t i = 0; i < list->count; i++)
		job_rows(&table, &list->jobs[i]);
	return twr_table_print(&table, stdout);
}
