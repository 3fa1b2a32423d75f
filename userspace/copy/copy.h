/* SPDX-License-Identifier: MIT */
/* The two ends of `twinrail copy`. Each is the whole work of a process, and prints what fails. */
#ifndef TWR_COPY_COPY_H
#define TWR_COPY_COPY_H

#include "group.h"

struct twr_copy {
	struct twr_copy_group group;
	struct twr_copy_source source;
	/* Called several times a second. A stream's total is zero. */
	void (*progress)(const struct twr_copy *copy);
	uint64_t done; /* of the source's wanted bytes, or of the stream */
	uint64_t started_ns; /* when the first of them was read */

	struct twr_frame_pool pool;
};

/*
 * Both send to every node of @nodes but the first, which is this one. Threads may outlive a call
 * that has lost every node, so @copy must be static.
 */
void twr_copy_files(struct twr_copy *copy, struct twr_nodes *nodes, const char *folder);
/* Standard input goes to @command on each node. */
void twr_copy_stream(struct twr_copy *copy, struct twr_nodes *nodes, char *const *command);

/* Serves a sender over standard input and output. Returns an exit status. */
int twr_copy_receive(void);

#endif /* TWR_COPY_COPY_H */
