/* SPDX-License-Identifier: MIT */
/*
 * `twinrail run --all`: a coordinator here, and on each node an agent that watches over one
 * `twinrail run`. They speak in set-up's messages, each of which is a u8 kind and then bytes.
 * Nodes are upgraded this way, so a kind keeps its number, and one that is unknown is ignored.
 */
#ifndef TWR_CLI_RUN_ALL_H
#define TWR_CLI_RUN_ALL_H

#include <stdint.h>

#include "base/words.h"

enum twr_run_kind {
	TWR_RUN_PING = 0, /* either way, once started: silence means a lost connection */

	/* To an agent. The end of its input stops the command too. */
	TWR_RUN_VARIABLE = 1, /* NAME=VALUE */
	TWR_RUN_PREPARE = 2, /* the folder to work in, or nothing for the one that it is in */
	TWR_RUN_WORD = 3, /* the next word of the command */
	TWR_RUN_START = 4,
	TWR_RUN_SHOW = 5, /* in place of START, for --dry-run */
	TWR_RUN_STOP = 6, /* ends the command, and all that it has started */
	TWR_RUN_RELEASE = 7, /* every rank has ended, and what they have left running may stay */

	/* From an agent. */
	TWR_RUN_READY = 8, /* the address that a job here is given, or nothing */
	TWR_RUN_OUTPUT = 9,
	TWR_RUN_ERRORS = 10,
	TWR_RUN_EXITED = 11, /* u8 status, as a shell gives it */
	TWR_RUN_DONE = 12, /* the last; with a text if something has gone wrong */
};

struct twr_run_message {
	enum twr_run_kind kind;
	size_t length;
	char *bytes; /* in the buffer, with a NUL after them */
};

/* Both wait for at most @ms, or for ever if that is negative. False if the other end has gone. */
bool twr_run_send(int fd, enum twr_run_kind kind, const void *bytes, size_t length, int ms);
/* @buffer has room for TWR_AGENT_MESSAGE_MAX bytes and one more. */
bool twr_run_receive(int fd, uint8_t *buffer, struct twr_run_message *message, int ms);

struct twr_run_all {
	bool all, dry, keep_going;
	struct twr_words hosts, worker_words;
};

/* Both return an exit status. */
int twr_run_all(const struct twr_run_all *options, char *const *argv);
int twr_run_agent(bool as_root);

#endif /* TWR_CLI_RUN_ALL_H */
