/* SPDX-License-Identifier: MIT */
/*
 * Looks into an image, by running probe.c in a container of it that has no network. Two things
 * cannot be known from outside: a library that its loader refuses would stop every program in it,
 * and our LD_PRELOAD would replace its own.
 */
#ifndef TWR_IMAGE_H
#define TWR_IMAGE_H

#include "container.h"

/* The probe prints one of these, then its environment, each ending in a NUL. */
#define TWR_PROBE_FIT "twinrail-probe 1 fit"
#define TWR_PROBE_UNFIT "twinrail-probe 1 unfit"

/*
 * Adds the image's variables to @env. Returns false only if the probe ran, and found that the
 * image cannot load the front. Any failure of the engine's is left to the real run to report.
 */
bool twr_image_probe(struct twr_words *env, const struct twr_command *command,
		     const struct twr_machine *machine);

#endif /* TWR_IMAGE_H */
