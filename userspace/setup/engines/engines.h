/* SPDX-License-Identifier: MIT */
/*
 * Puts our runtime in front of this node's container engines, or takes it away. See
 * docs/guide/jobs.md.
 */
#ifndef TWR_SETUP_ENGINES_H
#define TWR_SETUP_ENGINES_H

#include "base/pack.h"
#include "base/words.h"

/* What is done to one node, or would be. Start it zeroed. */
struct twr_engines_report {
	bool was_enabled;
	struct twr_words changes, notes;
	/* The names of containers with a GPU and the host's network that lack Twinrail. */
	struct twr_words to_remake, to_restart;
};

/*
 * Unless @apply, it only reports. Engines work at every step, and a second call finishes one that
 * was cut short. Returns 0, or -errno with the cause in twr_last_error().
 */
int twr_engines_switch(struct twr_engines_report *report, bool on, bool apply);

void twr_engines_pack(struct twr_packer *out, const struct twr_engines_report *report);
void twr_engines_unpack(struct twr_unpacker *in, struct twr_engines_report *report);
void twr_engines_free(struct twr_engines_report *report);

#endif /* TWR_SETUP_ENGINES_H */
