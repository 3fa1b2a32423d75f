/* SPDX-License-Identifier: MIT */
/* The way to one node's agent: a child process here, or the user's own ssh. */
#ifndef TWR_SETUP_REMOTE_H
#define TWR_SETUP_REMOTE_H

#include <signal.h>
#include <sys/types.h>

#include "setup/agent/protocol.h"
#include "setup/plan/survey.h"

/* Set by the caller's signal handler. What is waiting for a connection then gives up. */
extern volatile sig_atomic_t twr_interrupted;

struct twr_remote {
	char host[TWR_HOST_TEXT]; /* as ssh is given it; empty for this node */
	char machine[96]; /* the same by whatever name it is reached */
	pid_t pid;
	int to, from, errors; /* -1 once closed */
	char said[320]; /* the end of its standard error */
};

/* Why ssh may not be given @host, or NULL. ssh's own settings may pass it to a shell. */
const char *twr_host_fault(const char *host);

/*
 * Starts the agent, `twinrail @subcommand --agent`, asks at the terminal for any password that sudo
 * wants there, and waits for the greeting. A shell reads @subcommand, so it must be a constant.
 * Returns 0 or -errno; -EHOSTUNREACH if it was ssh itself that failed.
 */
int twr_remote_open(struct twr_remote *remote, const char *host, const char *subcommand);
/* Likewise, for a node of which only the name is known. */
int twr_remote_open_by_name(struct twr_remote *remote, const char *name, const char *subcommand);
/* Reads what it has printed on standard error. */
void twr_remote_listen(struct twr_remote *remote);
/* Ends its input, and waits a moment for it to exit. Returns its exit status, or -1. */
int twr_remote_close(struct twr_remote *remote);
void twr_remote_forget_password(void);

#endif /* TWR_SETUP_REMOTE_H */
