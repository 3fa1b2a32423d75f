/* SPDX-License-Identifier: MIT */
/* A fuzzer reads its input as a list of actions, with the daemon's unpacker. */
#ifndef TWR_TEST_FUZZ_H
#define TWR_TEST_FUZZ_H

#include "base/pack.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Some of what is left, behind one byte that says how much. */
static inline struct twr_unpacker fuzz_piece(struct twr_unpacker *in, size_t scale)
{
	size_t length = twr_unpack(in, 1) * scale;
	struct twr_unpacker piece = { .data = in->data,
				      .left = length < in->left ? length : in->left };

	in->data += piece.left;
	in->left -= piece.left;
	return piece;
}

#endif /* TWR_TEST_FUZZ_H */
