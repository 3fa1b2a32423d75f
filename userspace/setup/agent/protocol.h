/* SPDX-License-Identifier: MIT */
/*
 * What the coordinator and each node's agent say over the agent's standard input and output.
 *
 * The agent begins with a line of text: TWR_AGENT_GREETING, its version, and a word that names the
 * machine. After that every message is a u32 length and that many bytes. A request begins with a
 * u8 order; a reply with a u16 errno and a text that explains it. Readers ignore what follows the
 * fields that they know.
 */
#ifndef TWR_SETUP_AGENT_PROTOCOL_H
#define TWR_SETUP_AGENT_PROTOCOL_H

#include "base/pack.h"

#define TWR_AGENT_GREETING "twinrail-setup-agent "
#define TWR_AGENT_VERSION 1
/* What the agent has sudo print, on standard error, when that wants a password. */
#define TWR_AGENT_PROMPT "twinrail-setup-password:"
#define TWR_AGENT_MESSAGE_MAX 262144

/* The lines NAME=HOST of the last commit, for commands that run without root. */
#define TWR_HOSTS_FOLDER "/var/cache/twinrail"
#define TWR_HOSTS_FILE TWR_HOSTS_FOLDER "/hosts"

/* An agent with an uncommitted change rolls it back after this long without a request. */
#define TWR_AGENT_SILENCE_MS 30000
#define TWR_AGENT_PING_MS 5000

enum twr_agent_order {
	TWR_ORDER_PING = 0, /* has no reply */
	TWR_ORDER_SURVEY = 1, /* -> a survey */
	TWR_ORDER_WAKE = 2,
	TWR_ORDER_BEACON = 3, /* u64 round, u8 node -> a reception */
	TWR_ORDER_ARP = 4, /* an address for each half, or zero -> u8 mask of those taken */
	TWR_ORDER_CONFIRM = 5,
	TWR_ORDER_WIDEN = 6, /* u8 mask of halves */
	TWR_ORDER_APPLY = 7, /* a change for each half */
	TWR_ORDER_INVITE = 8, /* -> text token */
	TWR_ORDER_JOIN = 9, /* text token */
	TWR_ORDER_RAILS = 10, /* -> the daemon's status */
	TWR_ORDER_COMMIT = 11, /* u16 count, that many texts NAME=HOST to remember */
	TWR_ORDER_ROLL_BACK = 12,
	TWR_ORDER_UNDO = 13,
	TWR_ORDER_ENGINES =
		14, /* u8 on, u8 apply -> a report. It alone needs no survey before it. */
};

/* Both return false if the other end has gone, or at @deadline. */
bool twr_message_send(int fd, const struct twr_packer *message, uint64_t deadline);
/* @buffer has room for TWR_AGENT_MESSAGE_MAX. */
bool twr_message_receive(int fd, uint8_t *buffer, struct twr_unpacker *message, uint64_t deadline);

/* Becomes `sudo twinrail @subcommand --agent`, or returns an exit status. */
int twr_agent_sudo(const char *subcommand);
/* Becomes root, through sudo if need be, and serves. Returns an exit status. */
int twr_agent_main(void);

#endif /* TWR_SETUP_AGENT_PROTOCOL_H */
