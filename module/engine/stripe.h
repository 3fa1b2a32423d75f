/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* How a put is cut up. */
#ifndef TWR_ENGINE_STRIPE_H
#define TWR_ENGINE_STRIPE_H

#include "port.h"

/* Below this, half of the put takes less time on the wire than a second post takes to make. */
#define TWR_STRIPE_MIN (8U << 10)

/* A large put goes out in slices, so that other doorbells get in between them. */
#define TWR_SLICE (128U << 10)

/*
 * The data that a half may have in flight, shared among the channels that are sending on it: about
 * four round trips' worth. A put up to TWR_SMALL_PUT is never held back, and waits behind no more.
 */
#define TWR_WINDOW (256U << 10)
#define TWR_SMALL_PUT (16U << 10)

/* Cuts fall on multiples of this in the destination: NCCL's LL readers poll such lines whole. */
#define TWR_CUT 128ULL

/* The length of the next slice, of @left bytes that go to @dst. */
static inline u32 twr_slice_length(u64 dst, u64 left)
{
	return left <= TWR_SLICE ? left : TWR_SLICE - (dst & (TWR_CUT - 1));
}

/* How much of a slice takes the first rail; the rest takes the second. */
static inline u32 twr_stripe_length(u64 dst, u32 length)
{
	u64 cut = (dst + length / 2 + TWR_CUT / 2) & ~(TWR_CUT - 1);

	return cut - dst < length ? cut - dst : length;
}

#endif /* TWR_ENGINE_STRIPE_H */
