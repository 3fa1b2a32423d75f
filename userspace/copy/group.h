/* SPDX-License-Identifier: MIT */
/*
 * The receivers, as the sender sees them. A communicator's failure is sticky, so after one this
 * finds out who is left, makes another with them, and sends the same frame again.
 */
#ifndef TWR_COPY_GROUP_H
#define TWR_COPY_GROUP_H

#include "control/rendezvous.h"
#include "setup/nodes.h"
#include "source.h"

/* A set of receivers has a bit for each one's index in @nodes. */
struct twr_copy_group {
	struct twr_nodes *nodes;
	struct twr_copy_source *source; /* is told what they want */
	uint32_t alive;
	uint32_t joined; /* those that have been ordered into the communicator, and have not left */
	uint32_t answered;
	char *errors[TWR_MAX_RANKS]; /* each node's first */
	uint64_t sent; /* bytes, with those sent again */

	struct twr_comm *comm;
	uint32_t members;
	uint64_t frames;
	uint8_t *spare;
	char cause[512]; /* of the communicator's failure */
};

/* Gives each receiver its @task. A process has one group. */
void twr_copy_group_open(struct twr_copy_group *group, const struct twr_packer *task);
/* Returns once every receiver that is still alive has @frame; false if none is. */
bool twr_copy_group_send(struct twr_copy_group *group, struct twr_copy_frame *frame);
/* Takes their news. It waits up to @ms for some, or for @fd to be readable, and says if that is. */
bool twr_copy_group_listen(struct twr_copy_group *group, int fd, int ms);
/* Waits for them to finish. */
void twr_copy_group_close(struct twr_copy_group *group);

#endif /* TWR_COPY_GROUP_H */
