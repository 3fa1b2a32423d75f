/* SPDX-License-Identifier: MIT */
/* The subcommands of `twinrail`. */
#ifndef TWR_CLI_H
#define TWR_CLI_H

#include <stdbool.h>

#include "term/message.h"
#include "term/options.h"

/* argv[0] is the subcommand's name. Each takes --json and --help, and returns an enum twr_exit. */
int twr_cmd_bench(int argc, char **argv);
int twr_cmd_copy(int argc, char **argv);
int twr_cmd_doctor(int argc, char **argv);
int twr_cmd_env(int argc, char **argv);
int twr_cmd_invite(int argc, char **argv);
int twr_cmd_join(int argc, char **argv);
int twr_cmd_leave(int argc, char **argv);
int twr_cmd_metrics(int argc, char **argv);
int twr_cmd_remove(int argc, char **argv);
int twr_cmd_rotate(int argc, char **argv);
int twr_cmd_run(int argc, char **argv); /* whose status may also be its command's */
int twr_cmd_setup(int argc, char **argv); /* also `enable` and `disable` */
int twr_cmd_status(int argc, char **argv);
int twr_cmd_top(int argc, char **argv);
int twr_cmd_trace(int argc, char **argv);

/* The longest time that an option takes. */
#define TWR_MAX_SECONDS (30U * 24 * 60 * 60)
/* How long `invite` and `join` allow a daemon that has only just been started. */
#define TWR_START_MS 3000

#endif /* TWR_CLI_H */
