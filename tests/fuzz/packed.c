// SPDX-License-Identifier: MIT
/* Any bytes come back from packing as they were, and no damage leads the unpacker out of the put. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "collective/protocol/packed.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct twr_unpacker in = { .data = data, .left = size };
	uint32_t length =
		twr_unpack(&in, 1) % 4 ? TWR_SLICE_BYTES : 1 + twr_unpack(&in, 2) % TWR_SLICE_BYTES;
	struct twr_unpacker damage = fuzz_piece(&in, 1);
	char plain[TWR_SLICE_BYTES] = { 0 }, scratch[TWR_SLICE_BYTES];
	char *put = calloc(1, TWR_DIRECTORY_BYTES + TWR_SLICE_BYTES);
	const char *found;
	uint32_t filled = 0;

	for (size_t at = 0; in.left && at < length; at++)
		plain[at] = (char)in.data[at % in.left];
	twr_pack_slice(put, &filled, 0, plain, length, 0, true);
	found = twr_unpack_slice(put, filled, 0, scratch, length, 0);
	assert(found && !memcmp(found, plain, length));

	/* With no room to spare, the sanitizer sees any read past the end. */
	put = realloc(put, TWR_DIRECTORY_BYTES + filled);
	while (damage.left >= 3) {
		size_t at = twr_unpack(&damage, 2);

		at = at % 2 ? at / 2 % sizeof(struct twr_slice_entry) :
			      TWR_DIRECTORY_BYTES + at / 2 % filled;
		put[at] = (char)twr_unpack(&damage, 1);
	}
	found = twr_unpack_slice(put, filled, 0, scratch, length, 0);
	if (found)
		memcpy(plain, found, length);
	free(put);
	return 0;
}
