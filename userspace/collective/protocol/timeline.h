/* SPDX-License-Identifier: MIT */
/*
 * A communicator's timeline: a ring of its latest collectives, in host memory. A call's span
 * waits among the counters, and the next call writes it out. So a kernel never ends with a write
 * to host memory under way.
 */
#ifndef TWR_TIMELINE_H
#define TWR_TIMELINE_H

#include <stdint.h>

#define TWR_TIMELINE_SPANS 8192U

/* The clock is the GPU's or, for a call on the CPU, the host's. Only durations compare between ranks. */
struct twr_call_span {
	uint64_t start_ns;
	uint64_t end_ns; /* when lane 0's last wait ended */
	uint64_t call;
	uint32_t
		number; /* counts the collectives from 1, alike on all ranks; its place in the ring */
	uint32_t site; /* see prefetch/table.h; zero for none */
} __attribute__((aligned(16)));

/* For the CPU executor: writes @span to @timeline, and makes it that of the next call. */
void twr_span_open(struct twr_call_span *span, struct twr_call_span *timeline, uint64_t call);

/*
 * Copies the spans from number @next on to @spans, which has room for a whole timeline, and
 * returns their count. It skips those that have been overwritten, and stays two calls behind.
 */
unsigned int twr_timeline_read(const struct twr_call_span *timeline, uint32_t *next,
			       struct twr_call_span *spans);

#endif /* TWR_TIMELINE_H */
