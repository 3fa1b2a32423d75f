/* SPDX-License-Identifier: MIT */
/*
 * Broadcasts from one root after another are an uneven all-gather, and such reduces are an uneven
 * reduce-scatter. Fused into that one call, they keep every link busy in both directions.
 *
 * A rank can fuse only the calls that its program has grouped, and others may have grouped them
 * differently. So the ranks vote before a long call whose root is 0: each says how many calls it
 * would fuse from there. They are fused only if all say the same. The ballots stay on the GPU, so a
 * rank that would fuse launches both the fused call and the single ones, and one kind does nothing.
 */
#ifndef TWR_FUSION_H
#define TWR_FUSION_H

#include "plan.h"

enum twr_role {
	TWR_ROLE_NONE,
	TWR_ROLE_VOTE, /* an all-gather in place of @ballots, where the executor first puts @ballot */
	TWR_ROLE_FUSED, /* runs if all ballots are this rank's, on @parts */
	TWR_ROLE_SINGLE, /* runs unless they are */
};

struct twr_fusion {
	enum twr_role role;
	bool gathers; /* it is fused, and the parts are its output */
	uint64_t ballot;
	uint64_t *ballots; /* by rank */
	struct twr_part parts[TWR_MAX_RANKS];
};

TWR_SHARED bool twr_is_skipped(const struct twr_fusion *fusion, uint32_t ranks)
{
	bool agreed = true;

	if (fusion->role < TWR_ROLE_FUSED)
		return false;
	for (uint32_t rank = 0; rank < ranks; rank++)
		agreed &= fusion->ballots[rank] == fusion->ballot;
	return agreed != (fusion->role == TWR_ROLE_FUSED);
}

#endif /* TWR_FUSION_H */
