// SPDX-License-Identifier: MIT
/* What `twinrail bench` shows: progress, tables and JSON. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "bench.h"
#include "bench/ops.h"
#include "cli.h"
#include "term/json.h"
#include "term/table.h"
#include "term/text.h"

#define CLEAR_LINE "\r\033[K"

/* On a terminal one line is written over and over, cut so that it does not wrap. */
void twr_bench_progress(const char *text)
{
	bool terminal = isatty(STDERR_FILENO);
	char line[256];

	snprintf(line, terminal ? 80 : sizeof(line), "bench: %s", text);
	flockfile(stderr);
	twr_bench_progress_end();
	twr_text_print(stderr, line);
	if (!terminal)
		fputc('\n', stderr);
	funlockfile(stderr);
}

void twr_bench_progress_end(void)
{
	if (isatty(STDERR_FILENO))
		fputs(CLEAR_LINE, stderr);
}

static void backend_json(struct twr_json *json, const struct twr_bench *bench, const char *backend)
{
	twr_json_string(json, "backend", backend);
	if (!bench->pace.mbit_s)
		return;
	twr_json_object(json, "shaped");
	twr_json_uint(json, "mbit_s", bench->pace.mbit_s);
	twr_json_uint(json, "latency_us", bench->pace.latency_us);
	twr_json_end(json);
}

static void end_heading(const struct twr_bench *bench)
{
	if (bench->pace.mbit_s)
		printf("\nThe wire is shaped to %u Mbit/s a rank, with %u us of added latency.",
		       bench->pace.mbit_s, bench->pace.latency_us);
	fputs("\n\n", stdout);
}

static void links_json(const struct twr_bench *bench, const char *backend,
		       const struct twr_link_result *links, unsigned int count)
{
	struct twr_json json = { .out = stdout };

	twr_json_object(&json, NULL);
	backend_json(&json, bench, backend);
	twr_json_string(&json, "device", "cpu");
	twr_json_array(&json, "rows");
	for (unsigned int i = 0; i < 2 * count; i++) {
		const struct twr_link_result *link = &links[i / 2];
		const struct twr_link_row *row = &link->rows[i % 2];

		twr_json_object(&json, NULL);
		twr_json_string(&json, "from", link->ends[i % 2]);
		twr_json_string(&json, "to", link->ends[!(i % 2)]);
		twr_json_uint(&json, "rails", row->rails);
		twr_json_double(&json, "mbit_s", row->mbit_s, 2);
		if (row->relaxed_mbit_s > 0)
			twr_json_double(&json, "relaxed_mbit_s", row->relaxed_mbit_s, 2);
		twr_json_double(&json, "latency_us", row->latency_us, 2);
		twr_json_uint(&json, "wrong", row->wrong);
		twr_json_end(&json);
	}
	twr_json_end(&json);
	twr_json_end(&json);
}

void twr_bench_print_links(const struct twr_bench *bench, const char *backend,
			   const struct twr_link_result *links, unsigned int count)
{
	static const struct twr_column columns[] = {
		{ "FROM", false },	    { "TO", false },	    { "RAILS", true },
		{ "MBIT/S", true },	    { "LATENCY US", true }, { "WRONG", true },
		{ "RELAXED MBIT/S", true },
	};
	struct twr_text_table table = TWR_TABLE(columns);

	if (bench->json) {
		links_json(bench, backend, links, count);
		return;
	}
	table.column_count -= !bench->plan.relaxed;
	printf("Puts from the CPU, %s backend. Latency is half a round trip.", backend);
	end_heading(bench);
	for (unsigned int i = 0; i < 2 * count; i++) {
		const struct twr_link_result *link = &links[i / 2];
		const struct twr_link_row *row = &link->rows[i % 2];

		twr_table_cell(&table, "%s", link->ends[i % 2]);
		twr_table_cell(&table, "%s", link->ends[!(i % 2)]);
		twr_table_cell(&table, "%u", row->rails);
		twr_table_cell(&table, "%.1f", row->mbit_s);
		twr_table_cell(&table, "%.2f", row->latency_us);
		twr_table_cell(&table, "%" PRIu64, row->wrong);
		if (bench->plan.relaxed)
			twr_table_cell(&table, "%.1f", row->relaxed_mbit_s);
	}
	twr_table_print(&table, stdout);
}

/* One line of a reduce report: a case's own row, then its baseline if that was measured. */
struct line {
	const struct twr_reduce_case *of;
	const struct twr_reduce_row *row;
	const struct twr_timing *timing; /* the row's own, or that of the same call unpacked */
	double us; /* of one all-reduce */
	double wire_us; /* likewise; zero unless the ranks are local */
	uint64_t sent_bytes; /* likewise */
	double bus_mbit_s;
	bool compared;
	double vs_staged;
};

static unsigned int line_count(const struct twr_reduce_report *report)
{
	return report->case_count << report->compared;
}

static double all_reduce_us(const struct twr_bench *bench, const struct twr_reduce_report *report,
			    const struct twr_timing *timing)
{
	return bench->plan.model ? twr_decode_cost_us(report, timing) : timing->p50_us;
}

static struct line line_at(const struct twr_bench *bench, const struct twr_reduce_report *report,
			   unsigned int index, bool unpacked)
{
	bool baseline = report->compared && index % 2;
	struct line line = { .of = &report->cases[index >> report->compared] };
	unsigned int calls = bench->plan.model ? line.of->calls : 1;

	line.row = baseline ? &line.of->baseline : &line.of->row;
	line.timing = unpacked ? &line.row->unpacked : &line.row->timing;
	line.us = all_reduce_us(bench, report, line.timing);
	line.wire_us = line.timing->wire_us / calls;
	line.sent_bytes = line.timing->sent_bytes / calls;
	line.bus_mbit_s =
		twr_op_bus_mbit_s(bench->plan.op, line.of->bytes, (int)bench->ranks, line.us);
	line.compared = report->compared && !baseline;
	if (line.compared)
		line.vs_staged = line.us / all_reduce_us(bench, report, &line.of->baseline.timing);
	return line;
}

static void figures_json(struct twr_json *json, const struct line *line, bool decode)
{
	twr_json_double(json, "p50_us", line->timing->p50_us, 2);
	twr_json_double(json, "p99_us", line->timing->p99_us, 2);
	if (decode)
		twr_json_double(json, "all_reduce_us", line->us, 2);
	else
		twr_json_double(json, "busbw_mbit_s", line->bus_mbit_s, 3);
	if (line->wire_us > 0)
		twr_json_double(json, "wire_us", line->wire_us, 2);
	twr_json_uint(json, "sent_bytes", line->sent_bytes);
	twr_json_uint(json, "samples", line->timing->samples);
}

static void line_json(struct twr_json *json, const struct line *line, const struct line *unpacked,
		      bool decode)
{
	twr_json_object(json, NULL);
	twr_json_uint(json, "bytes", line->of->bytes);
	twr_json_string(json, "algo", line->row->algo);
	figures_json(json, line, decode);
	twr_json_uint(json, "wrong", line->timing->wrong);
	twr_json_uint(json, "calls", line->of->calls);
	if (line->row->blocks)
		twr_json_uint(json, "blocks", line->row->blocks);
	if (line->compared)
		twr_json_double(json, "vs_staged", line->vs_staged, 3);
	if (line->row->point.plan.packed) {
		twr_json_double(json, "vs_unpacked", line->us / unpacked->us, 3);
		twr_json_object(json, "unpacked");
		figures_json(json, unpacked, decode);
		twr_json_end(json);
	}
	twr_json_end(json);
}

const char *twr_bench_cabling(enum twr_cabling cabling, unsigned int ranks)
{
	if (cabling == TWR_CABLING_MESH)
		return ranks == 2 ? "pair" : "mesh";
	return twr_cabling_names[cabling];
}

void twr_bench_setting_json(struct twr_json *json, const struct twr_bench *bench,
			    const char *backend, const struct twr_reduce_report *report)
{
	backend_json(json, bench, backend);
	twr_json_string(json, "device", report->device);
	twr_json_string(json, "device_name", report->device_name);
	twr_json_uint(json, "ranks", bench->ranks);
	twr_json_string(json, "cabling", twr_bench_cabling(report->cabling, bench->ranks));
}

void twr_bench_print_setting(const char *title, const struct twr_bench *bench, const char *backend,
			     const struct twr_reduce_report *report)
{
	printf("%c%s, %u ranks", toupper((unsigned char)*title), title + 1, bench->ranks);
	if (report->cabling != TWR_CABLING_MESH)
		printf(" in a %s", twr_cabling_names[report->cabling]);
	printf(", %s backend, on ", backend);
	twr_text_print(stdout, report->device_name);
	end_heading(bench);
}

static void reduce_json(const struct twr_bench *bench, const char *backend,
			const struct twr_reduce_report *report)
{
	const struct twr_bench_plan *plan = &bench->plan;
	struct twr_json json = { .out = stdout };

	twr_json_object(&json, NULL);
	twr_bench_setting_json(&json, bench, backend, report);
	twr_json_string(&json, "type", twr_bench_types[plan->type - TWR_BF16]);
	if (plan->model) {
		twr_json_string(&json, "model", plan->model->name);
		twr_json_uint(&json, "tokens", plan->tokens);
		twr_json_double(&json, "work_us", report->work_us, 2);
	}
	if (report->floor_us > 0)
		twr_json_double(&json, "floor_us", report->floor_us, 2);
	twr_json_array(&json, "rows");
	for (unsigned int i = 0; i < line_count(report); i++) {
		struct line line = line_at(bench, report, i, false);
		struct line unpacked = line_at(bench, report, i, true);

		line_json(&json, &line, &unpacked, plan->model);
	}
	twr_json_end(&json);
	twr_json_end(&json);
}

static void line_cells(struct twr_text_table *table, const struct line *line, bool decode)
{
	const struct twr_reduce_row *row = line->row;
	char size[TWR_SIZE_TEXT];

	twr_table_cell(table, "%s", twr_format_size(size, line->of->bytes));
	twr_table_bytes(table, line->sent_bytes);
	if (line->timing == &row->unpacked)
		twr_table_cell(table, "unpacked");
	else if (row->blocks)
		twr_table_cell(table, "%s/%u", row->algo, row->blocks);
	else
		twr_table_cell(table, "%s", row->algo);
	twr_table_cell(table, "%.1f", line->timing->p50_us);
	twr_table_cell(table, "%.1f", line->timing->p99_us);
	twr_table_cell(table, "%.1f", decode ? line->us : line->bus_mbit_s);
	twr_table_figure(table, line->wire_us);
	twr_table_cell(table, "%u", line->timing->samples);
	twr_table_cell(table, "%" PRIu64, line->timing->wrong);
	if (line->compared)
		twr_table_cell(table, "%.2f", line->vs_staged);
	else if (row == &line->of->baseline)
		twr_table_cell(table, "%s", "");
}

static void reduce_notes(const struct twr_bench *bench, const struct twr_reduce_report *report)
{
	const struct twr_reduce_case *first = &report->cases[0];
	char size[TWR_SIZE_TEXT];

	putchar('\n');
	if (bench->plan.model) {
		printf("A sample is one step: %u all-reduces, each after work that reads %s.\n",
		       first->calls, twr_format_size(size, report->work_bytes));
		printf("The work alone takes %.1f us. EACH is what one all-reduce adds to that.\n",
		       report->work_us);
	} else if (report->floor_us > 0) {
		printf("Floor: a bare doorbell round trip takes %.1f us.\n", report->floor_us);
		puts("A sample is the mean of the back-to-back calls in one replay of a CUDA graph.");
	} else {
		puts("A sample is one call, on the slowest rank.");
	}
	twr_for_each(each, report->cases, report->case_count) {
		if (each->row.point.plan.packed)
			printf("%s is packed, which makes it %.3f times as fast.\n",
			       twr_format_size(size, each->bytes),
			       all_reduce_us(bench, report, &each->row.unpacked) /
				       all_reduce_us(bench, report, &each->row.timing));
	}
	puts("SENT is what one call put on the wire, from the rank that sent most.");
	if (first->row.timing.wire_us > 0)
		puts("WIRE is how long one call had data on its way, from the busiest rank.");
	if (report->compared || first->row.blocks)
		puts("staged/N is staged at N blocks, its best count in this run.");
}

void twr_bench_print_reduce(const struct twr_bench *bench, const char *backend,
			    const struct twr_reduce_report *report)
{
	const struct twr_bench_plan *plan = &bench->plan;
	const struct twr_column columns[] = {
		{ "SIZE", true },    { "SENT", true },
		{ "ALGO", false },   { "P50 US", true },
		{ "P99 US", true },  { plan->model ? "EACH US" : "BUS MBIT/S", true },
		{ "WIRE US", true }, { "SAMPLES", true },
		{ "WRONG", true },   { "VS STAGED", true },
	};
	struct twr_text_table table = TWR_TABLE(columns);
	char title[64];

	if (bench->json) {
		reduce_json(bench, backend, report);
		return;
	}
	snprintf(title, sizeof(title), "%s%s, %s",
		 plan->model ? plan->model->name : twr_ops[plan->op].name,
		 plan->model ? " decode" : "", twr_bench_types[plan->type - TWR_BF16]);
	twr_bench_print_setting(title, bench, backend, report);
	table.column_count -= !report->compared;
	for (unsigned int i = 0; i < line_count(report); i++) {
		struct line line = line_at(bench, report, i, false);
		struct line unpacked = line_at(bench, report, i, true);

		line_cells(&table, &line, plan->model);
		if (line.row->point.plan.packed)
			line_cells(&table, &unpacked, plan->model);
	}
	twr_table_print(&table, stdout);
	reduce_notes(bench, report);
}

void twr_bench_print_soak(const struct twr_bench *bench, const char *backend,
			  const struct twr_soak_report *report)
{
	struct twr_json json = { .out = stdout };

	if (!bench->json) {
		printf("Soak, %u ranks, %s backend", bench->ranks, backend);
		end_heading(bench);
		printf("%" PRIu64 " small all-reduces on the %s: %" PRIu64 " wrong elements\n",
		       report->calls, report->device, report->wrong_elements);
		printf("%" PRIu64 " bulk puts beside them: %" PRIu64 " wrong words\n", report->puts,
		       report->wrong_words);
		return;
	}
	twr_json_object(&json, NULL);
	backend_json(&json, bench, backend);
	twr_json_string(&json, "device", report->device);
	twr_json_uint(&json, "ranks", bench->ranks);
	twr_json_uint(&json, "calls", report->calls);
	twr_json_uint(&json, "wrong_elements", report->wrong_elements);
	twr_json_uint(&json, "puts", report->puts);
	twr_json_uint(&json, "wrong_words", report->wrong_words);
	twr_json_end(&json);
}
