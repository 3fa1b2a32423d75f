/* SPDX-License-Identifier: MIT */
/* The argument of codec.cu's kernels, which pack or unpack whole pieces in device memory. */
#ifndef TWR_TEST_CODEC_H
#define TWR_TEST_CODEC_H

#include "collective/cuda/launch.h"

#define PUT_BYTES (64U << 10)
#define PIECE_BYTES (PUT_BYTES - TWR_SLICE_BYTES)

struct codec {
	char *plain, *puts;
	uint32_t pieces;
	unsigned long long
		*count; /* gets the bytes of the bodies, or the slices that are refused */
};

#endif /* TWR_TEST_CODEC_H */
