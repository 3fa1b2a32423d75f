// SPDX-License-Identifier: MIT
#include "job_report.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

static const struct twr_pack_field rail_format[] = {
	TWR_RECORD,
	TWR_FIELD(twr_job_rail, peer, TWR_AS_TEXT),
	TWR_FIELD(twr_job_rail, id, TWR_AS_U8),
	TWR_FIELD(twr_job_rail, tx_bytes, TWR_AS_U64),
	{ 0 },
};

const struct twr_pack_field twr_job_report_format[] = {
	TWR_RECORD,
	TWR_FIELD(twr_job_report, program, TWR_AS_TEXT),
	TWR_FIELD(twr_job_report, parts, TWR_AS_U32),
	TWR_ARRAY(twr_job_report, calls, TWR_AS_U64),
	TWR_COUNTED(twr_job_report, rails, rail_count, 1, TWR_AS(rail_format)),
	TWR_LATER,
	TWR_FIELD(twr_job_report, prefetch_tried, TWR_AS_U8),
	TWR_FIELD(twr_job_report, prefetch_gain_ns, TWR_AS_U32),
	TWR_LATER,
	TWR_FIELD(twr_job_report, plain_bytes, TWR_AS_U64),
	TWR_FIELD(twr_job_report, packed_bytes, TWR_AS_U64),
	{ 0 },
};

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
	report->prefetch_tried |= other->prefetch_tried;
	report->prefetch_gain_ns = MAX(report->prefetch_gain_ns, other->prefetch_gain_ns);
	report->plain_bytes += other->plain_bytes;
	report->packed_bytes += other->packed_bytes;
	for (unsigned int kind = 0; kind < TWR_CALL_KINDS; kind++)
		report->calls[kind] += other->calls[kind];
	for (unsigned int i = 0; i < other->rail_count; i++)
		twr_job_report_add_bytes(report, other->rails[i].peer, other->rails[i].id,
					 other->rails[i].tx_bytes);
}
