/* SPDX-License-Identifier: MIT */
/* What a reduction must give, worked out a term at a time with none of the library's code. */
#ifndef TWR_TEST_REFERENCE_H
#define TWR_TEST_REFERENCE_H

#include <stdbool.h>
#include <stdint.h>
#include <twinrail.h>

/* Periods are primes, so that a piece in the wrong place never holds the right values. */
#define PATTERN_PERIOD 131101U

enum style {
	WILD,
	/*
	 * It still has NaNs, infinities and both zeros, but its other values are so few-digited that
	 * no order of the terms needs rounding. It is for algorithms that have an order of their own.
	 */
	TAME,
	/* Neighbours are of a size, so it can be packed, but some stretches have many that are not. */
	SMOOTH,
	STYLES,
};

/*
 * Inputs and their result. Floats mix NaNs, infinities, zeros, denormals, ties and cancellations,
 * and integers their extremes. Sums of the 16- and 32-bit floats have the long period, and their
 * even places take all 65,536 values of a 16-bit type through the conversions.
 */
struct pattern {
	unsigned int size; /* of an element */
	uint32_t period;
	uint64_t poison;
	char *result;
	char *terms[16]; /* by rank */
};

unsigned int type_size(enum twr_type type);

/* Made once, and kept. Safe in any thread. */
const struct pattern *pattern_for(enum twr_type type, enum twr_reduction reduction,
				  unsigned int ranks, enum style style);

uint64_t reference_reduce(enum twr_type type, enum twr_reduction reduction, const uint64_t *terms,
			  unsigned int count);

#endif /* TWR_TEST_REFERENCE_H */
