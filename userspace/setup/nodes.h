/* SPDX-License-Identifier: MIT */
/*
 * One subcommand on several nodes, started by the user's own ssh and with that user's rights.
 *
 * Here, twr_nodes_open(&nodes, "copy", ...) starts `twinrail copy --agent` on each node. There, the
 * subcommand sees that argument and calls twr_nodes_greet(). From then on its standard input is
 * @remote.to, its standard output @remote.from, and the end of its input means that we have gone.
 *
 * Those fixed words are all that a shell sees. Send whatever the user typed over @remote.to, for
 * example with twr_message_send(). The caller ignores SIGPIPE, and calls twr_remote_listen() now
 * and then if the agents print on standard error. Ctrl-C reaches neither ssh nor an agent.
 */
#ifndef TWR_SETUP_NODES_H
#define TWR_SETUP_NODES_H

#include "base/words.h"
#include "control/map.h"
#include "remote.h"

struct twr_reached {
	char name[TWR_NAME_SIZE]; /* the member's, or else the host as it was given */
	int member; /* its index on the map; -1 if it is no member, or has no daemon to say so */
	struct twr_remote remote;
};

struct twr_nodes {
	struct twr_map map; /* empty if no daemon answers here */
	unsigned int count;
	struct twr_reached of[TWR_MAX_NODES]; /* the first, and then the others along the cables */
};

/*
 * Reaches @hosts, each a member's name or whatever ssh takes; with none, this node and then every
 * other member. A node that is named twice counts once. With @takes_part, this node is the first
 * in any case and gets no agent, since the caller does its share.
 *
 * Returns 0, or -errno with a text that names the node. The caller closes @nodes either way.
 */
int twr_nodes_open(struct twr_nodes *nodes, const char *subcommand, const struct twr_words *hosts,
		   bool takes_part);
/* Ends every agent's input, and waits a moment for them to exit. */
void twr_nodes_close(struct twr_nodes *nodes);

/* What an agent does first. */
void twr_nodes_greet(void);

#endif /* TWR_SETUP_NODES_H */
