/* SPDX-License-Identifier: MIT */
/* The part of `twinrail status` that says why the module does not run, and how to get it to. */
#ifndef TWR_STATUS_BACKEND_H
#define TWR_STATUS_BACKEND_H

#include "control/status.h"
#include "term/json.h"

void twr_status_json_backend(struct twr_json *json, const struct twr_status *status);
void twr_status_print_backend(const struct twr_status *status);

#endif /* TWR_STATUS_BACKEND_H */
