/* SPDX-License-Identifier: MIT */
/* Which ports share a cable or a switch, from what each has heard. Pure. */
#ifndef TWR_SETUP_PLAN_CABLING_H
#define TWR_SETUP_PLAN_CABLING_H

#include "survey.h"

#define TWR_SITE_LINKS (TWR_MAX_NODES * TWR_PORTS / 2)
#define TWR_NO_LINK 0xff

/* Ports of two or more nodes, one of each, between which rails run. */
struct twr_site_link {
	unsigned int count;
	struct twr_site_link_end {
		uint8_t node, port;
	} ends[TWR_MAX_NODES];
};

struct twr_cabling {
	unsigned int count;
	struct twr_site_link links[TWR_SITE_LINKS];
	uint8_t link_of[TWR_MAX_NODES][TWR_PORTS];
};

/* A link's halves A, or its halves B: what one subnet serves. */
struct twr_strand {
	unsigned int count;
	struct twr_strand_end {
		uint8_t node, half;
	} ends[TWR_MAX_NODES];
};

void twr_cabling_find(struct twr_cabling *cabling, const struct twr_survey *nodes,
		      unsigned int count);
/* Strand 2 * N + 1 is the halves B of link N. It is empty unless two of the ports have one. */
void twr_cabling_strand(struct twr_strand *strand, const struct twr_cabling *cabling,
			const struct twr_survey *nodes, unsigned int number);

/* How frames fare between the halves of a strand, the worst last. */
enum twr_passage {
	TWR_PASSES_ALL,
	TWR_PASSES_SMALL, /* a frame that both ends allow was lost, while small ones came */
	TWR_PASSES_NONE,
};

/* Unless all pass, @worst is a sender and a receiver between which they do not. */
enum twr_passage twr_strand_passage(const struct twr_strand *strand, const struct twr_survey *nodes,
				    struct twr_strand_end worst[2]);

#endif /* TWR_SETUP_PLAN_CABLING_H */
