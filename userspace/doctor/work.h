/* SPDX-License-Identifier: MIT */
/* Doing an RPC on this machine. All of it blocks. */
#ifndef TWR_DOCTOR_WORK_H
#define TWR_DOCTOR_WORK_H

#include <netinet/in.h>

#include "control/rpc.h"
#include "facts/survey/survey.h"

/* What the caller knows of the machine. A program with no daemon sets only @tree and @names. */
struct twr_workplace {
	struct twr_tree tree;
	const struct twr_port_names *names;
	const char *state; /* the folder of the history, or NULL */
	bool (*give_up_root)(void); /* for the process that loads the rail or the GPU */
	struct in_addr far[TWR_FACT_RAILS]; /* the IPv4 address at the far end of each rail */
};

/* @facts holds what the daemon knows, if anything: its own record, the members and the rails. */
void twr_gather_facts(struct twr_facts *facts, const struct twr_workplace *place);

/* These return 0, or -errno with the cause in twr_last_error(). */

/* Whether a probe may run on a node of which this is known. Pure. */
int twr_probe_allowed(const struct twr_facts *facts);
/* Loads the GPU unless it is busy or memory is short. @facts must have been gathered. */
int twr_probe_gpu(struct twr_facts *facts, const struct twr_workplace *place);
/* Gathers what it needs, does @rpc, and writes the answer. */
int twr_rpc_do(const struct twr_rpc *rpc, struct twr_facts *facts,
	       const struct twr_workplace *place, FILE *answer);

#endif /* TWR_DOCTOR_WORK_H */
