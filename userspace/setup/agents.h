/* SPDX-License-Identifier: MIT */
/* The agents of one run. An int is 0 or -errno, and its text names the node. */
#ifndef TWR_SETUP_AGENTS_H
#define TWR_SETUP_AGENTS_H

#include "remote.h"
#include "setup/engines/engines.h"
#include "setup/plan/plan.h"

#define TWR_EVERY_NODE UINT64_MAX

struct twr_agent {
	struct twr_remote remote;
	struct twr_packer request; /* begun by twr_agents_begin() */
	struct twr_unpacker reply; /* what follows its header */
	uint8_t *buffer;
	struct twr_engines_report engines;
	bool lost;
	char failure[512]; /* why its last request failed; empty if it did not */
};

/* @of[i] is the agent of @site.nodes[i]. They are in order of name. */
struct twr_agents {
	struct twr_site site;
	struct twr_agent of[TWR_MAX_NODES];
	struct twr_words notes; /* of nodes that were left out */
	bool unsurveyed; /* set by a caller that needs only this node, and of it only the name */
};

/*
 * Reaches and surveys this node and @hosts. Unless @local, it adds the members that any of them
 * knows, and with @neighbours also the nodes in no cluster that they hear.
 * Only a failure with one of @hosts is an error. The caller closes @agents either way.
 */
int twr_agents_gather(struct twr_agents *agents, const struct twr_words *hosts, bool local,
		      bool neighbours);
void twr_agents_close(struct twr_agents *agents);

/* Begins every agent's request, to which the caller may add. */
void twr_agents_begin(struct twr_agents *agents, enum twr_agent_order order);
/* Sends it to the nodes in the mask, and waits for all of them. Returns the first failure. */
int twr_agents_ask(struct twr_agents *agents, uint64_t nodes);
/* Both, for an order that needs nothing added. */
int twr_agents_order(struct twr_agents *agents, enum twr_agent_order order);

#endif /* TWR_SETUP_AGENTS_H */
