/* SPDX-License-Identifier: MIT */
/* What an all-reduce must give, worked out in doubles with none of the library's code. */
#ifndef TWR_TEST_REFERENCE_H
#define TWR_TEST_REFERENCE_H

#include <stdint.h>
#include <twinrail.h>

/* A prime, so that a piece in the wrong place never holds the right values. */
#define PATTERN_PERIOD 131101U

/*
 * Inputs and their sum. The even places take all 65,536 values of a 16-bit type through the
 * conversions; the odd ones mix NaNs, infinities, zeros, denormals, ties and cancellations.
 */
struct pattern {
	unsigned int size; /* of an element */
	uint32_t nan;
	uint32_t sum[PATTERN_PERIOD];
	uint32_t terms[][PATTERN_PERIOD]; /* by rank */
};

/* Made once, and kept. Safe in any thread. */
const struct pattern *pattern_for(enum twr_type type, unsigned int ranks);

uint32_t reference_sum(enum twr_type type, const uint32_t *terms, unsigned int count);

#endif /* TWR_TEST_REFERENCE_H */
