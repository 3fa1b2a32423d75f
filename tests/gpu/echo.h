/* SPDX-License-Identifier: MIT */
/* What the kernel in echo.cu shares with its launcher. */
#ifndef TWR_TEST_ECHO_H
#define TWR_TEST_ECHO_H

#include <twinrail.h>

#define ECHO_THREADS 256

typedef uint32_t echo_words[ECHO_THREADS];

struct echo_memory {
	struct twr_signal signals[2];
	echo_words sent[2], received[2];
	int result; /* of the last wait */
	uint32_t right_rounds;
};

struct echo_end {
	struct twr_ring_view ring;
	struct echo_memory *memory;
	uint32_t side, channel, region, status_index;
	uint32_t rounds, timeout_ms;
};

#endif /* TWR_TEST_ECHO_H */
