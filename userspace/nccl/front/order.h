/* SPDX-License-Identifier: MIT */
/*
 * NCCL runs a communicator's calls one after another, whatever their streams, and graph launches
 * take their turn among them. This keeps that order across both our calls and NCCL's.
 * Calls return 0 or -errno, and need the communicator's context to be current.
 */
#ifndef TWR_FRONT_ORDER_H
#define TWR_FRONT_ORDER_H

#include "gpu/driver.h"

#define TWR_ORDER_TAIL 4

struct twr_stream_order {
	CUevent last; /* follows the last call or graph launched */
	CUstream last_stream; /* only ever compared: its owner may have destroyed it */
	bool recorded;
	bool graphs; /* a graph may record @last at any time */
	bool graph_mixing;

	/* The capture that the last captured call was in. */
	struct twr_capture {
		cuuint64_t id;
		bool begun;
		CUstream stream;
		CUgraphNode record; /* records @last, after the nodes in @tail */
		CUgraphNode tail[TWR_ORDER_TAIL];
		size_t tail_count;
	} capture;
	CUevent captured; /* follows that call, inside its capture */
};

int twr_order_init(struct twr_stream_order *order, bool graph_mixing);
void twr_order_destroy(struct twr_stream_order *order);

/* Around the launch of a call on @stream. */
int twr_order_before(struct twr_stream_order *order, CUstream stream);
int twr_order_after(struct twr_stream_order *order, CUstream stream);

/* Whether all that was launched has finished, and waiting for that. */
bool twr_order_is_idle(const struct twr_stream_order *order);
void twr_order_wait(const struct twr_stream_order *order);

#endif /* TWR_FRONT_ORDER_H */
