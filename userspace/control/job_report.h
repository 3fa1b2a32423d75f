/* SPDX-License-Identifier: MIT */
/* A process's counts, as it tells them to the daemon. A job's name is a secret, and is not here. */
#ifndef TWR_CONTROL_JOB_REPORT_H
#define TWR_CONTROL_JOB_REPORT_H

#include <twinrail.h>

#include "base/pack.h"

#define TWR_JOB_RAILS 32
#define TWR_PROGRAM_SIZE 16
#define TWR_JOB_REPORT_MAX 4096
#define TWR_REPORT_THREAD "twr-report" /* the doctor knows a job by it */

enum twr_job_part {
	TWR_JOB_NATIVE, /* a communicator of twinrail.h */
	TWR_JOB_FRONT,
	TWR_JOB_PLUGIN,
	TWR_JOB_PARTS,
};

enum twr_call_kind {
	TWR_CALLS_SERVED, /* NCCL calls that the front ran on Twinrail */
	TWR_CALLS_FORWARDED, /* collectives, sends and receives that it passed to NCCL */
	TWR_CALLS_NATIVE, /* collectives of twinrail.h, whoever called them */
	TWR_CALL_KINDS,
};

struct twr_job_report {
	char program[TWR_PROGRAM_SIZE];
	unsigned int parts; /* a bit for each enum twr_job_part that has entered */
	uint64_t calls[TWR_CALL_KINDS];
	unsigned int rail_count;
	struct twr_job_rail {
		char peer[TWR_NAME_SIZE];
		unsigned int id;
		uint64_t tx_bytes;
	} rails[TWR_JOB_RAILS]; /* by peer, then id */
	bool prefetch_tried;
	uint32_t prefetch_gain_ns; /* for each call; zero if it has turned itself off */
	uint64_t plain_bytes, packed_bytes; /* what packed calls would have sent, and did send */
};

/* A rail that finds no room is left out. */
void twr_job_report_add_bytes(struct twr_job_report *report, const char *peer, unsigned int id,
			      uint64_t bytes);
void twr_job_report_merge(struct twr_job_report *report, const struct twr_job_report *other);

extern const struct twr_pack_field twr_job_report_format[];

#endif /* TWR_CONTROL_JOB_REPORT_H */
