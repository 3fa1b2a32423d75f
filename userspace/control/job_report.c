// SPDX-License-Identifier: MIT
#include "job_report.h"

#include <stdio.h>
#include <string.h>

static int compare_rail(const struct twr_job_rail *rail, const char *peer, unsigned int id)
{
	int order = strverscmp(rail->peer, peer);

	return order ? order : (int)rail->id - (int)id;
}

void twr_job_report_add_bytes(struct twr_job_report *report, const char *peer, unsigned int id,
			      uint64_t bytes)
{
	struct twr_job_rail *rail = report->rails, *end = rail + report->rail_count;

	while (rail < end && compare_rail(rail, peer, id) < 0)
		rail++;
	if (rail == end || compare_rail(rail, peer, id)) {
		if (report->rail_count == TWR_JOB_RAILS)
			return;
		memmove(rail + 1, rail, (end - rail) * sizeof(*rail));
		*rail = (struct twr_job_rail){ .id = id };
		snprintf(rail->peer, sizeof(rail->peer), "%s", peer);
		report->rail_count++;
	}
	rail->tx_bytes += bytes;
}

void twr_job_report_merge(struct twr_job_report *report, const struct twr_job_report *other)
{
	report->parts |= other->parts;
	for (unsigned int kind = 0; kind < TWR_CALL_KINDS; kind++)
		report->calls[kind] += other->calls[kind];
	for (unsigned int i = 0; i < other->rail_count; i++)
		twr_job_report_add_bytes(report, other->rails[i].peer, other->rails[i].id,
					 other->rails[i].tx_bytes);
}

void twr_job_report_pack(struct twr_packer *out, const struct twr_job_report *report)
{
	size_t begin = twr_pack_begin(out);

	twr_pack_text(out, report->program);
	twr_pack(out, report->parts, 4);
	twr_pack(out, report->calls[TWR_CALLS_SERVED], 8);
	twr_pack(out, report->calls[TWR_CALLS_FORWARDED], 8);
	twr_pack(out, report->calls[TWR_CALLS_NATIVE], 8);
	twr_pack(out, report->rail_count, 1);
	for (unsigned int i = 0; i < report->rail_count; i++) {
		size_t rail = twr_pack_begin(out);

		twr_pack_text(out, report->rails[i].peer);
		twr_pack(out, report->rails[i].id, 1);
		twr_pack(out, report->rails[i].tx_bytes, 8);
		twr_pack_end(out, rail);
	}
	twr_pack_end(out, begin);
}

static bool unpack_rail(struct twr_unpacker in, struct twr_job_report *report)
{
	struct twr_job_rail rail;

	twr_unpack_text(&in, rail.peer, sizeof(rail.peer));
	rail.id = twr_unpack(&in, 1);
	rail.tx_bytes = twr_unpack(&in, 8);
	if (!in.bad)
		twr_job_report_add_bytes(report, rail.peer, rail.id, rail.tx_bytes);
	return !in.bad;
}

bool twr_job_report_unpack(struct twr_unpacker *in, struct twr_job_report *report)
{
	struct twr_unpacker record = twr_unpack_record(in);

	memset(report, 0, sizeof(*report));
	twr_unpack_text(&record, report->program, sizeof(report->program));
	report->parts = twr_unpack(&record, 4);
	report->calls[TWR_CALLS_SERVED] = twr_unpack(&record, 8);
	report->calls[TWR_CALLS_FORWARDED] = twr_unpack(&record, 8);
	report->calls[TWR_CALLS_NATIVE] = twr_unpack(&record, 8);
	for (unsigned int rails = twr_unpack(&record, 1); rails; rails--) {
		if (!unpack_rail(twr_unpack_record(&record), report))
			return false;
	}
	return !in->bad && !record.bad;
}
