/* SPDX-License-Identifier: MIT */
/*
 * Tagged staging, in which every 8-byte word shows by itself that it is new. That spares a GPU two
 * of a step's trips to host memory: the fence, and the read of the data after that of the signal.
 *
 * A piece travels in whole groups of 32 vectors of 16 bytes. The low bit of each word is the tag,
 * which flips with each use of a slot. The first 31 vectors are the piece's own, with zeros past
 * its end. The last holds the bits that the tags displaced: bit 32 + n of each of its two words is
 * that of the same word of vector n.
 *
 * One bit is enough, and has no wrap, since a rank believes tags only in a *primed* slot: one whose
 * last step filled just these words, and is known to have landed for good. In any other it fences
 * and reads behind the signal, and so primes the slot. Either way the signal must come before any
 * output. So healing and the check of the peers' calls are those of every other step.
 */
#ifndef TWR_TAGGED_H
#define TWR_TAGGED_H

#include "plan.h"

#define TWR_GROUP_BYTES 512U
#define TWR_GROUP_PAYLOAD (TWR_GROUP_BYTES - 16U)
#define TWR_MAX_GROUPS 31U /* of a piece: a GPU's block has a warp for each, and one more */

TWR_SHARED uint32_t twr_groups(uint32_t piece)
{
	return (piece + TWR_GROUP_PAYLOAD - 1) / TWR_GROUP_PAYLOAD;
}

TWR_SHARED uint32_t twr_tag(uint32_t step)
{
	return step / TWR_SLOTS % 2;
}

/* cpu/tagged.c. @length is a multiple of 16, and at most @plan's piece. */
void twr_tag_piece(const struct twr_plan *plan, uint32_t tag, char *cell, const char *piece,
		   uint32_t length);
void twr_untag_piece(char *piece, const char *cell, uint32_t length);

#endif /* TWR_TAGGED_H */
