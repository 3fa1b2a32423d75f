/* SPDX-License-Identifier: MIT */
/* The data types, and their arithmetic on the CPU. */
#ifndef TWR_SUM_H
#define TWR_SUM_H

#include <stddef.h>

struct twr_type_info {
	const char *name;
	unsigned int size;
	void (*sum)(char *out, const char *const *terms, unsigned int count, size_t bytes);
};

/* NULL unless @type is an enum twr_type. */
const struct twr_type_info *twr_type_info(unsigned int type);

/*
 * Adds @count arrays in fp32, first to last, and rounds once, to nearest even, whatever modes the
 * calling thread has set. Any NaN comes out as twr_poison()'s. @out may be one of @terms.
 */
void twr_sum(const struct twr_type_info *type, char *out, const char *const *terms,
	     unsigned int count, size_t bytes);

/* Fills @out with the canonical NaN: every bit set but the sign. */
void twr_poison(const struct twr_type_info *type, char *out, size_t bytes);

#endif /* TWR_SUM_H */
