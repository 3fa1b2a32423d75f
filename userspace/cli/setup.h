/* SPDX-License-Identifier: MIT */
/* One run of `twinrail setup`, `enable` or `disable`, and how it is shown. */
#ifndef TWR_CLI_SETUP_H
#define TWR_CLI_SETUP_H

#include <stdio.h>

#include "setup/agents.h"

enum twr_setup_result {
	TWR_SETUP_REFUSED, /* nothing was changed */
	TWR_SETUP_PLANNED,
	TWR_SETUP_DECLINED,
	TWR_SETUP_UNCHANGED,
	TWR_SETUP_DONE,
	TWR_SETUP_ROLLED_BACK,
	TWR_SETUP_FAILED, /* some node may be left changed */
};

struct twr_setup_run {
	struct twr_words hosts;
	bool yes, dry_run, undo, local, json;
	bool network; /* it is `setup`; the other two leave the network alone */
	bool engines; /* it enables the nodes, or with @undo disables them */

	struct twr_agents agents;
	struct twr_setup_plan plan;
	bool planned;
	unsigned int rails; /* proved */
	enum twr_setup_result result;
	struct twr_words errors;
};

/* Returns 0, or -errno with the refusal in twr_last_error(). */
int twr_setup_plan_engines(struct twr_setup_run *run);
/* For `setup`, which after a refusal notes it, and does the rest of its plan. */
void twr_setup_offer_engines(struct twr_setup_run *run);
bool twr_setup_changes_engines(const struct twr_setup_run *run);
/* Shows the notes that the plan lacked. Returns false, and adds to the errors, if it fails. */
bool twr_setup_switch_engines(struct twr_setup_run *run);

void twr_setup_print_plan(FILE *out, const struct twr_setup_run *run);
void twr_setup_print_undo(FILE *out, const struct twr_setup_run *run);
void twr_setup_print_engines(FILE *out, const struct twr_setup_run *run);
void twr_setup_print_notes(FILE *out, const struct twr_words *notes);
void twr_setup_print_json(const struct twr_setup_run *run);

#endif /* TWR_CLI_SETUP_H */
