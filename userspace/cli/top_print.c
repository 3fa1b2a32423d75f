// SPDX-License-Identifier: MIT
/* What `twinrail top` shows, and what `twinrail run` says of a degraded cluster. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "cli.h"
#include "doctor/checks/exam.h"
#include "doctor/lateness.h"
#include "term/json.h"
#include "term/table.h"
#include "term/text.h"
#include "top.h"

#define RUN_PATIENCE_MS 300
#define RUN_ALERTS 3
#define NAME_COLUMNS 20
#define PAST_SECONDS 4

#define TABLE(list)                                                 \
	{                                                           \
		.columns = (list), .column_count = TWR_LENGTH(list) \
	}

static void name_cell(struct twr_text_table *table, const char *name)
{
	char cut[TWR_NAME_SIZE];
	uint32_t code;
	size_t length = 0;

	if (twr_text_print(NULL, name) <= NAME_COLUMNS) {
		twr_table_cell(table, "%s", name);
		return;
	}
	for (size_t next = 0; next < sizeof(cut);) {
		unsigned int size = twr_text_decode(name + next, &code);

		twr_print(cut, "%.*s", (int)next, name);
		if (twr_text_print(NULL, cut) >= NAME_COLUMNS)
			break;
		length = next;
		next += size ? size : 1;
	}
	twr_table_cell(table, "%.*s~", (int)length, name);
}

static void speed_cell(struct twr_text_table *table, double mbit)
{
	twr_table_cell(table, "%s", isnan(mbit) ? "-" : TWR_RATE(1000 * mbit));
}

static void rate_cell(struct twr_text_table *table, double rate)
{
	if (isnan(rate))
		twr_table_cell(table, "-");
	else
		twr_table_cell(table, "%.*f", rate > 0 && rate < 10, rate);
}

static void percent_cell(struct twr_text_table *table, double share)
{
	if (isnan(share))
		twr_table_cell(table, "-");
	else
		twr_table_cell(table, "%.0f%%", 100 * share);
}

static void count_cell(struct twr_text_table *table, struct twr_number count)
{
	if (twr_known(count))
		twr_table_cell(table, "%" PRId64, count.value);
	else
		twr_table_cell(table, "-");
}

static void end_table(FILE *out, struct twr_text_table *table, const char *if_empty)
{
	fputc('\n', out);
	if (table->cell_count)
		twr_table_print(table, out);
	else
		fprintf(out, "%s\n", if_empty);
}

static void print_rails(FILE *out, struct twr_interval interval)
{
	static const struct twr_column columns[] = {
		{ "PEER", false },	 { "HALF", false },	  { "STATE", false },
		{ "    SENDING", true }, { "  RECEIVING", true },
	};
	struct twr_text_table table = TABLE(columns);

	twr_for_each_status_rail(peer, rail, &interval.after->status) {
		struct twr_rail_rates rates = twr_rail_rates(interval, peer, rail);

		name_cell(&table, peer->name);
		name_cell(&table, rail->local);
		twr_table_cell(&table, "%s", twr_rail_state_names[rail->state]);
		speed_cell(&table, rates.tx_mbit);
		speed_cell(&table, rates.rx_mbit);
	}
	end_table(out, &table, "There is no rail; see 'twinrail status'.");
}

/* Over the job's life, since an engine's large calls come in bursts that an interval would miss. */
static double saving_of(const struct twr_job_report *report)
{
	return report->plain_bytes ?
		       1 - (double)report->packed_bytes / (double)report->plain_bytes :
		       NAN;
}

static void print_jobs(FILE *out, struct twr_interval interval)
{
	static const struct twr_column columns[] = {
		{ "PID", true },     { "PROGRAM", false },  { "    SENDING", true },
		{ "CALLS/S", true }, { "TO NCCL/S", true }, { "SAVING", true },
	};
	struct twr_text_table table = TABLE(columns);

	for (size_t i = 0; i < interval.after->jobs.count; i++) {
		const struct twr_job *job = &interval.after->jobs.jobs[i];
		struct twr_job_rates rates = twr_job_rates(interval, job);

		twr_table_cell(&table, "%" PRIu32, job->pid);
		name_cell(&table, job->report.program);
		speed_cell(&table, rates.tx_mbit);
		rate_cell(&table, rates.calls);
		rate_cell(&table, rates.forwarded);
		percent_cell(&table, saving_of(&job->report));
	}
	end_table(out, &table, "No job is running.");
}

/* The rank that is most waited for, or -1 if none is late. */
static int late_rank(const struct twr_lateness *found)
{
	int late = 0;

	for (int rank = 1; rank < TWR_MAX_RANKS; rank++) {
		if (found->ranks[rank].awaited > found->ranks[late].awaited)
			late = rank;
	}
	return 1000 * found->ranks[late].awaited >= TWR_LATE_PERMILLE ? late : -1;
}

static void print_groups(FILE *out, struct twr_timed_groups *groups)
{
	static const struct twr_column columns[] = {
		{ "PID", true },     { "RANK", true },	     { "COMMUNICATING", true },
		{ "WAITING", true }, { "LATE RANK", false },
	};
	struct twr_text_table table = TABLE(columns);

	twr_for_each(group, groups->at, groups->count) {
		struct twr_lateness found = twr_group_judge(group, PAST_SECONDS);
		const struct twr_timing_head *head = &group->head;
		int late = late_rank(&found);

		twr_table_cell(&table, "%" PRIu32, head->pid);
		twr_table_cell(&table, "%u of %u", head->rank, head->ranks);
		percent_cell(&table, found.ranks[head->rank].inside);
		percent_cell(&table, found.ranks[head->rank].waiting);
		if (late < 0)
			twr_table_cell(&table, isnan(found.ranks->awaited) ? "-" : "none");
		else
			twr_table_cell(&table, "%d on %.20s, by %.0f%%", late,
				       head->team[late].node, 100 * found.ranks[late].awaited);
	}
	if (groups->count)
		end_table(out, &table, "");
	twr_for_each(group, groups->at, groups->count) {
		if (*group->silence)
			twr_text_paragraph(out, "Process %" PRIu32 ": %s", group->head.pid,
					   group->silence);
	}
	if (groups->hidden)
		fputs("\nTo see whom other users' jobs wait for, use sudo.\n", out);
}

static void print_halves(FILE *out, struct twr_interval interval)
{
	static const struct twr_column columns[] = {
		{ "HALF", false },	{ "   ALL RDMA", true },  { "RETRIES/S", true },
		{ "CRC ERRORS", true }, { "LINK CHANGES", true },
	};
	struct twr_text_table table = TABLE(columns);

	for (unsigned int i = 0; i < interval.after->half_count; i++) {
		const struct twr_reading *half = &interval.after->halves[i];
		struct twr_half_rates rates = twr_half_rates(interval, half);

		name_cell(&table, half->device.text);
		speed_cell(&table, rates.tx_mbit);
		rate_cell(&table, rates.retries);
		count_cell(&table, half->crc_errors);
		count_cell(&table, half->carrier_changes);
	}
	end_table(out, &table, "There is no RDMA device.");
}

static void print_health(FILE *out, const struct twr_alerts *alerts, bool colour)
{
	static const char *const colours[] = { "\033[32m", "\033[1m", "\033[1;33m", "\033[1;31m" };
	enum twr_health health = twr_alerts_health(alerts);

	fprintf(out, "Cluster health: %s%s%s%s\n", colour ? colours[health] : "",
		twr_health_name(health), colour ? "\033[0m" : "",
		health == TWR_HEALTH_GOOD ? "" : "; 'twinrail doctor' says more");
	twr_for_each_facts(alert, alerts->list)
		twr_text_paragraph(out, "  %s %s: %s", alert->fault.value ? "FAULT" : "WARNING",
				   alert->id.text, alert->where.text);
	if (twr_known(alerts->head.doubt))
		twr_text_paragraph(out, "  Not known: %s", alerts->head.doubt.text);
}

void twr_top_print(FILE *out, struct twr_interval interval, const struct twr_alerts *alerts,
		   struct twr_timed_groups *groups, bool colour)
{
	const struct twr_status *status = &interval.after->status;
	time_t now = time(NULL);
	char clock[16];

	strftime(clock, sizeof(clock), "%T", localtime(&now));
	twr_text_paragraph(out, "%s  %s: %s, %s backend", clock, status->node, status->topology,
			   status->backend);
	print_health(out, alerts, colour);
	print_rails(out, interval);
	print_jobs(out, interval);
	print_groups(out, groups);
	print_halves(out, interval);
}

/* JSON */

static void json_count(struct twr_json *json, const char *key, struct twr_number count)
{
	twr_json_double(json, key, twr_known(count) ? (double)count.value : NAN, 0);
}

static void json_health(struct twr_json *json, const struct twr_alerts *alerts)
{
	twr_json_string(json, "health", twr_health_name(twr_alerts_health(alerts)));
	twr_json_string(json, "not_known",
			twr_known(alerts->head.doubt) ? alerts->head.doubt.text : NULL);
	twr_json_array(json, "findings");
	twr_for_each_facts(alert, alerts->list) {
		twr_json_object(json, NULL);
		twr_json_string(json, "id", alert->id.text);
		twr_json_string(json, "severity", twr_alert_severity(alert));
		twr_json_string(json, "where", alert->where.text);
		twr_json_string(json, "evidence", alert->evidence.text);
		twr_json_string(json, "fix", alert->fix.text);
		twr_json_end(json);
	}
	twr_json_end(json);
}

static void json_rails(struct twr_json *json, struct twr_interval interval)
{
	twr_json_array(json, "rails");
	twr_for_each_status_rail(peer, rail, &interval.after->status) {
		struct twr_rail_rates rates = twr_rail_rates(interval, peer, rail);

		twr_json_object(json, NULL);
		twr_json_string(json, "peer", peer->name);
		twr_json_uint(json, "id", rail->id);
		twr_json_string(json, "local", rail->local);
		twr_json_string(json, "state", twr_rail_state_names[rail->state]);
		twr_json_double(json, "tx_mbit_s", rates.tx_mbit, 2);
		twr_json_double(json, "rx_mbit_s", rates.rx_mbit, 2);
		twr_json_end(json);
	}
	twr_json_end(json);
}

static void json_jobs(struct twr_json *json, struct twr_interval interval)
{
	twr_json_array(json, "jobs");
	for (size_t i = 0; i < interval.after->jobs.count; i++) {
		const struct twr_job *job = &interval.after->jobs.jobs[i];
		struct twr_job_rates rates = twr_job_rates(interval, job);

		twr_json_object(json, NULL);
		twr_json_uint(json, "pid", job->pid);
		twr_json_uint(json, "uid", job->uid);
		twr_json_string(json, "program", job->report.program);
		twr_json_double(json, "tx_mbit_s", rates.tx_mbit, 2);
		twr_json_double(json, "calls_s", rates.calls, 1);
		twr_json_double(json, "forwarded_s", rates.forwarded, 1);
		twr_json_double(json, "saving", saving_of(&job->report), 3);
		twr_json_end(json);
	}
	twr_json_end(json);
}

static void json_groups(struct twr_json *json, struct twr_timed_groups *groups)
{
	twr_json_array(json, "groups");
	twr_for_each(group, groups->at, groups->count) {
		struct twr_lateness found = twr_group_judge(group, PAST_SECONDS);
		const struct twr_timing_head *head = &group->head;
		int late = late_rank(&found);

		twr_json_object(json, NULL);
		twr_json_uint(json, "pid", head->pid);
		twr_json_uint(json, "rank", head->rank);
		twr_json_uint(json, "ranks", head->ranks);
		twr_json_uint(json, "calls", found.calls);
		twr_json_double(json, "communicating", found.ranks[head->rank].inside, 3);
		twr_json_double(json, "waiting", found.ranks[head->rank].waiting, 3);
		twr_json_double(json, "late_rank", late < 0 ? NAN : (double)late, 0);
		twr_json_string(json, "late_node", late < 0 ? NULL : head->team[late].node);
		twr_json_double(json, "late_by", late < 0 ? NAN : found.ranks[late].awaited, 3);
		twr_json_string(json, "not_known", *group->silence ? group->silence : NULL);
		twr_json_end(json);
	}
	twr_json_end(json);
}

static void json_halves(struct twr_json *json, struct twr_interval interval)
{
	twr_json_array(json, "halves");
	for (unsigned int i = 0; i < interval.after->half_count; i++) {
		const struct twr_reading *half = &interval.after->halves[i];
		struct twr_half_rates rates = twr_half_rates(interval, half);

		twr_json_object(json, NULL);
		twr_json_string(json, "device", half->device.text);
		twr_json_double(json, "tx_mbit_s", rates.tx_mbit, 2);
		twr_json_double(json, "retries_s", rates.retries, 1);
		json_count(json, "crc_errors", half->crc_errors);
		json_count(json, "link_changes", half->carrier_changes);
		twr_json_end(json);
	}
	twr_json_end(json);
}

void twr_top_print_json(FILE *out, struct twr_interval interval, const struct twr_alerts *alerts,
			struct twr_timed_groups *groups)
{
	struct twr_json json = { .out = out };

	twr_json_object(&json, NULL);
	twr_json_string(&json, "node", interval.after->status.node);
	twr_json_uint(&json, "time", time(NULL));
	twr_json_double(&json, "interval_s",
			(double)(interval.after->at_ns - interval.before->at_ns) / 1e9, 3);
	json_health(&json, alerts);
	json_rails(&json, interval);
	json_jobs(&json, interval);
	json_groups(&json, groups);
	json_halves(&json, interval);
	twr_json_end(&json);
}

/* Before a job */

void twr_warn_if_degraded(void)
{
	struct twr_status status;
	struct twr_alerts alerts;

	if (twr_daemon_status(&status, 0))
		return;
	twr_alerts_of_cluster(&alerts, &status, RUN_PATIENCE_MS);
	free(status.peers);
	for (unsigned int i = 0; i < alerts.list.count && i < RUN_ALERTS; i++)
		twr_text_paragraph(stderr, "twinrail: warning: %s (%s): %s",
				   alerts.list.at[i].id.text, alerts.list.at[i].where.text,
				   alerts.list.at[i].evidence.text);
	if (alerts.list.count)
		twr_say("starting on a degraded cluster; 'twinrail doctor' has the cure%s",
			alerts.list.count > 1 ? "s" : "");
}
