/* SPDX-License-Identifier: MIT */
/*
 * Broadcasts from one root after another are an uneven all-gather, and such reduces are an uneven
 * reduce-scatter. Fused into that one call, they keep every link busy in both directions.
 *
 * A rank can fuse only the calls that its program has grouped, and others may have grouped them
 * differently. The outcome stays on the GPU, so a rank that would fuse launches both the fused call
 * and the single ones, and one kind does nothing.
 *
 * On a mesh it *offers* the fused call: it begins it, on just the lanes of the first single call.
 * Every lane's first step shows every rank whether all did the same. If not, that step is *void*:
 * nobody reads its puts, and all begin the first single call anew.
 *
 * Elsewhere a step is heard only by neighbours. So the ranks *vote* at each call whose root is 0:
 * each says how many calls it would fuse from there. They are fused if all say the same. A short
 * call does not wait for that: the vote takes the lane after its own, and is on the calls that follow.
 * A rank that would fuse none *refuses*: it floods the zero cell, and reads nobody's ballot.
 */
#ifndef TWR_FUSION_H
#define TWR_FUSION_H

#include "wire.h"

enum twr_role {
	TWR_ROLE_NONE,
	TWR_ROLE_VOTE, /* an all-gather in place of @ballots, where the executor first puts @ballot */
	TWR_ROLE_OFFER, /* runs on @parts; each lane's ballot is then @ballot, or 0 if it stopped */
	TWR_ROLE_FUSED, /* runs on @parts, if all ballots are this rank's */
	TWR_ROLE_SINGLE, /* runs unless they are */
};

struct twr_fusion {
	enum twr_role role;
	bool gathers; /* it is fused, and the parts are its output */
	uint8_t voters; /* the ranks of a vote, or the lanes of an offer */
	uint64_t ballot;
	uint64_t *ballots;
	uint32_t lane; /* of a vote. Unless it is zero, the vote leaves no span in the timeline. */
	struct twr_part parts[TWR_MAX_RANKS];
};

TWR_SHARED const struct twr_part *twr_fused_parts(const struct twr_fusion *fusion)
{
	bool fused = fusion->role == TWR_ROLE_OFFER || fusion->role == TWR_ROLE_FUSED;

	return fused ? fusion->parts : NULL;
}

TWR_SHARED bool twr_is_skipped(const struct twr_fusion *fusion)
{
	if (fusion->role < TWR_ROLE_FUSED)
		return false;
	/* nvcc leaves a loop rolled if it stops early, so the return above skips less code. */
	for (uint32_t voter = 0; voter < fusion->voters; voter++)
		if (fusion->ballots[voter] != fusion->ballot)
			return fusion->role == TWR_ROLE_FUSED;
	return fusion->role == TWR_ROLE_SINGLE;
}

/* A fused call has this for a count. @digest is of its calls' counts and roots. */
TWR_SHARED uint64_t twr_fused_count(uint64_t digest, uint32_t lanes)
{
	return (digest * TWR_MAX_LANES + lanes - 1) & TWR_MAX_COUNT;
}

/*
 * Whether a peer's @signal, which is not for this rank's @call, voids the step and is no failure.
 * An offer on other @lanes means another first call, and some lane would wait for ever.
 */
TWR_SHARED bool twr_voids_step(const struct twr_fusion *fusion, uint64_t call, uint32_t lanes,
			       uint64_t signal)
{
	bool offers = fusion->role == TWR_ROLE_OFFER;

	if (TWR_CALL_COLLECTIVE(signal) != TWR_COLLECTIVE_FUSED)
		return offers;
	return signal % TWR_MAX_LANES == lanes - 1 &&
	       (offers || twr_has_root((enum twr_collective)TWR_CALL_COLLECTIVE(call)));
}

#endif /* TWR_FUSION_H */
