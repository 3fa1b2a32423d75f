/* SPDX-License-Identifier: MIT */
/* Leaving a cluster, and changing its key. Both need root, and return 0 or -errno. */
#ifndef TWR_CONTROL_MEMBERSHIP_H
#define TWR_CONTROL_MEMBERSHIP_H

#include "map.h"
#include "status.h"

#define TWR_ROTATE_REPLY_MAX 16384

enum twr_left {
	TWR_LEFT_NOTHING = 0, /* it was in no cluster */
	TWR_LEFT_CLEANLY = 1,
	TWR_LEFT_UNHEARD = 2, /* no member confirmed, so they may still list it */
};

/* Fails with -EBUSY while a job runs on this node. @node gets the name that it had. */
int twr_daemon_leave(char node[TWR_NAME_SIZE], enum twr_left *how);

/* What a rotation has meant for a member. */
enum twr_keyed {
	TWR_KEYED_PENDING = 0, /* it gets the key once a member that has it hears it */
	TWR_KEYED_DONE = 1,
	TWR_KEYED_REMOVED = 2,
	TWR_KEYED_DROPPED = 3, /* its own key was not known, so it has to join again */
	TWR_KEYED_KINDS,
};

struct twr_rotated {
	uint32_t epoch;
	unsigned int count;
	struct twr_rotated_member {
		char name[TWR_NAME_SIZE];
		enum twr_keyed keyed;
		char failure[TWR_REASON_SIZE]; /* why it is pending though it is on, or empty */
	} members[TWR_MAX_NODES]; /* the others, by name */
};

/*
 * Gives a new key to every member but @remove, which may be "". Waits until all that can be
 * reached have it, for at most @timeout_ms.
 */
int twr_daemon_rotate(struct twr_rotated *rotated, const char *remove, uint32_t timeout_ms);
bool twr_rotated_unpack(struct twr_unpacker *in, struct twr_rotated *rotated);

#endif /* TWR_CONTROL_MEMBERSHIP_H */
