/* SPDX-License-Identifier: MIT */
/* The variables that put a job on Twinrail, from the machine and from what its recipe sets. */
#ifndef TWR_SETTINGS_H
#define TWR_SETTINGS_H

#include "machine.h"

#define TWR_DISABLE_VARIABLE "TWINRAIL_DISABLE"

/* Where the job will run. */
struct twr_job_site {
	bool container;
	bool own_network; /* it will not see this machine's interfaces */
};

struct twr_job_settings {
	struct twr_words set; /* NAME=VALUE */
	struct twr_words overridden; /* the recipe's NAME=VALUE that no longer count */
	char *repairs; /* a line on the interfaces and addresses that were replaced, or NULL */
	struct twr_words warnings; /* the job gets less than all of Twinrail */
	struct twr_words remarks; /* of interest only to those who look */
};

/* Adds those of our own variables that @own has to @recipe, which they would not reach. */
void twr_settings_inherit(struct twr_words *recipe, const struct twr_words *own);
/* Checks our own variables. Returns 0, or -errno with the cause in twr_last_error(). */
int twr_settings_check(const struct twr_words *recipe);
bool twr_settings_local(const struct twr_words *recipe);
bool twr_settings_disabled(const struct twr_words *recipe);

/* Returns as above, also for a warning under TWINRAIL_STRICT=1. Free @settings either way. */
int twr_settings_make(struct twr_job_settings *settings, const struct twr_machine *machine,
		      const struct twr_words *recipe, const struct twr_job_site *site);
/* Only replaces the interfaces and addresses that this node lacks. Free @settings. */
void twr_settings_repair(struct twr_job_settings *settings, const struct twr_machine *machine,
			 const struct twr_words *recipe);
/* Sets the variables in this process. */
void twr_settings_apply(const struct twr_job_settings *settings);
void twr_settings_free(struct twr_job_settings *settings);

#endif /* TWR_SETTINGS_H */
