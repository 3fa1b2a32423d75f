/* SPDX-License-Identifier: MIT */
/* The running jobs, in `twinrail status`. */
#ifndef TWR_STATUS_JOBS_H
#define TWR_STATUS_JOBS_H

#include "json.h"
#include "lib/job_list.h"

void twr_status_json_jobs(struct twr_json *json, const struct twr_job_list *list);
/* Returns an enum twr_exit. */
int twr_status_print_jobs(const struct twr_job_list *list);

#endif /* TWR_STATUS_JOBS_H */
