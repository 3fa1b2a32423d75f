/* SPDX-License-Identifier: MIT */
/* Made-up Sparks and their cables, for the planner. */
#ifndef TWR_TEST_SETUP_WORLD_H
#define TWR_TEST_SETUP_WORLD_H

#include "../lib/test.h"
#include "setup/plan/plan.h"

enum {
	A,
	B,
	A1,
	B1
};

struct world {
	struct twr_site site;
	struct twr_setup_plan plan;
	uint8_t segments[TWR_MAX_NODES][2]; /* of each port; zero for no cable */
	bool narrow[256]; /* the segment drops frames above 1500 bytes */
};

extern struct world world;

/* Nodes with nothing set, but a LAN of 192.168.1.0/24. */
void world_begin(unsigned int nodes);
void world_switch(unsigned int port, unsigned int segment);
void world_ring(void);

struct twr_survey_half *half_of(unsigned int node, unsigned int half);
struct twr_prefix prefix(const char *format, ...) __attribute__((format(printf, 1, 2)));
void give(unsigned int node, unsigned int half, struct twr_prefix address, enum twr_origin origin);

/* Exchanges beacons, plans, tries jumbo frames and plans again, as a run does. */
int world_plan(void);
/* Makes the plan the nodes' state. */
void world_apply(void);

#endif /* TWR_TEST_SETUP_WORLD_H */
