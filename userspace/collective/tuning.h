/* SPDX-License-Identifier: MIT */
/* The cost model's measured constants, in a file. Calls return 0 or -errno, and set the last error. */
#ifndef TWR_TUNING_H
#define TWR_TUNING_H

#include <limits.h>
#include <stddef.h>

#include "collective/protocol/model.h"

#define TWR_TUNING_VERSION 1U
#define TWR_TUNING_SIZE 1024U

struct twr_constant {
	const char *name;
	size_t offset; /* of a uint32_t in struct twr_costs */
};

/* Ends with a NULL name. */
extern const struct twr_constant twr_constants[];

static inline uint32_t twr_constant_of(const struct twr_costs *model,
				       const struct twr_constant *constant)
{
	return *(const uint32_t *)((const char *)model + constant->offset);
}

/* Whether the planner can work with it. */
bool twr_model_is_sound(const struct twr_costs *model);

#define TWR_TUNING_FOLDER "/var/cache/twinrail"
#define TWR_TUNING_VARIABLE "TWINRAIL_TUNING"
/* Holds a whole file, with commas for its line ends. */
#define TWR_COSTS_VARIABLE "TWINRAIL_COSTS"

/* @end is what ends each line. */
void twr_tuning_format(char text[TWR_TUNING_SIZE], const struct twr_costs *model, char end);
/* @path is only for the error's text. */
int twr_tuning_parse(struct twr_costs *model, const char *text, const char *path);

/*
 * Reads $TWINRAIL_COSTS, or $TWINRAIL_TUNING, or else the newer of this user's file and the machine's. With no file,
 * gives the built-in constants. Ranks on one machine are @local, and have a file of their own.
 * Their constants then follow the wire's shaping.
 */
int twr_tuning_load(struct twr_costs *model, bool local);
/* The file that it would read, but for $TWINRAIL_COSTS. @path is empty if there is none. */
void twr_tuning_find(char path[PATH_MAX], bool local);
/* Root writes the machine's file. A crash leaves the old file or the new. Sets @path. */
int twr_tuning_save(const struct twr_costs *model, bool local, char path[PATH_MAX]);

#endif /* TWR_TUNING_H */
