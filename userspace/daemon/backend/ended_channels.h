/* SPDX-License-Identifier: MIT */
/*
 * How verbs channels ended. The module's engine outlives a process and tells its peers, again if
 * they ask after an outage. For a verbs domain, whose engine goes with it, the daemon does.
 */
#ifndef TWR_DAEMON_BACKEND_ENDED_CHANNELS_H
#define TWR_DAEMON_BACKEND_ENDED_CHANNELS_H

#include <stdint.h>

#include "engine/wire.h"

#define TWR_GRAVES 1024

struct twr_grave {
	uint64_t peer;
	struct twr_wire_close message;
	unsigned int repeats;
	uint64_t quiet_until; /* the news of a death would cut its last puts short */
};

struct twr_graves {
	unsigned int count; /* ever; the oldest make room */
	uint64_t repeat_at; /* zero if none has repeats left */
	struct twr_grave of[TWR_GRAVES];
};

struct twr_tenants;

/* @last is how the channel's last message began. Unless it was closed in order, the peer is told. */
void twr_graves_bury(struct twr_tenants *tenants, uint64_t peer,
		     const struct twr_wire_control *last, struct twr_wire_leave leave);
/* Returns whether the message was for a channel that has ended. */
bool twr_graves_answer(struct twr_tenants *tenants, uint64_t peer,
		       const struct twr_wire_control *control);
/* Returns the time by which it wants to be called again. */
uint64_t twr_graves_turn(struct twr_tenants *tenants);

#endif /* TWR_DAEMON_BACKEND_ENDED_CHANNELS_H */
