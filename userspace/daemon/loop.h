/* SPDX-License-Identifier: MIT */
/* The event loop, which drives the node on a real machine. */
#ifndef TWR_LOOP_H
#define TWR_LOOP_H

#include "daemon/core/settings.h"

/* Runs until SIGTERM or SIGINT. Returns 0, or -errno with the cause in twr_last_error(). */
int twr_loop_run(const struct twr_settings *settings);

#endif /* TWR_LOOP_H */
