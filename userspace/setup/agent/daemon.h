/* SPDX-License-Identifier: MIT */
/* What set-up asks of this node's daemon. An int is 0 or -errno, with its text set. */
#ifndef TWR_SETUP_AGENT_DAEMON_H
#define TWR_SETUP_AGENT_DAEMON_H

#include "control/protocol.h"
#include "setup/plan/survey.h"

/* Fills in the name, the cluster, the halves' devices, the peers and the job; or else the fault. */
void twr_survey_daemon(struct twr_survey *survey);

int twr_setup_invite(char token[TWR_TOKEN_SIZE]);
int twr_setup_join(const char *token);
int twr_setup_leave(void);

#endif /* TWR_SETUP_AGENT_DAEMON_H */
