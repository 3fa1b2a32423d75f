/* SPDX-License-Identifier: MIT */
/*
 * The bridge lets a host process use the module in a lab node as if it were its own:
 *
 *   host: library, GPU                          node: agent, twinrail.ko
 *   set-up calls, rendezvous  -- `on N` -->     made for it, by the agent
 *   rings and regions         == guest RAM ==   the agent's huge pages, pinned by the module
 *
 * Only set-up and wake-ups are forwarded. Doorbells, data and signals are plain shared memory.
 * The host sends a message on the agent's standard input, and gets it back filled in.
 */
#ifndef TWR_BRIDGE_MESSAGE_H
#define TWR_BRIDGE_MESSAGE_H

#include <stdbool.h>
#include <stdio.h>

#include "control/rendezvous.h"

#define TWR_BRIDGE_VERSION 1
/* A huge page: contiguous in guest RAM, and never moved or swapped. */
#define TWR_BRIDGE_PAGE (2UL << 20)
#define TWR_BRIDGE_MAX_PAGES 32

enum twr_bridge_op {
	TWR_BRIDGE_OPEN,
	TWR_BRIDGE_CALL,
	TWR_BRIDGE_ALLOC,
	TWR_BRIDGE_FREE,
	TWR_BRIDGE_RENDEZVOUS,
	TWR_BRIDGE_OPS,
};

struct twr_bridge_message {
	uint32_t version;
	uint32_t op;
	int32_t error;
	char cause[500];
	union {
		struct {
			uint64_t number;
			char argument[512];
		} call;
		/* Each new page starts with its own address in the agent, for the host to verify. */
		struct {
			uint64_t address;
			uint64_t pages;
			uint64_t offsets[TWR_BRIDGE_MAX_PAGES]; /* in the node's RAM file */
		} memory;
		struct {
			struct twr_job_key job;
			int32_t rank;
			int32_t ranks;
			int32_t timeout_ms;
			struct twr_team found;
		} rendezvous;
	};
};

static inline bool twr_bridge_send(FILE *to, const struct twr_bridge_message *message)
{
	return fwrite(message, sizeof(*message), 1, to) == 1 && !fflush(to);
}

static inline bool twr_bridge_receive(FILE *from, struct twr_bridge_message *message)
{
	return fread(message, sizeof(*message), 1, from) == 1;
}

#endif /* TWR_BRIDGE_MESSAGE_H */
