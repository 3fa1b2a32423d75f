/* SPDX-License-Identifier: MIT */
/* What the ranks of a communicator say to each other, whichever executor each one runs. */
#ifndef TWR_WIRE_H
#define TWR_WIRE_H

#include <stdbool.h>
#include <twinrail.h>

#include "control/rendezvous.h"
#include "packed.h"
#include "timeline.h"

#define TWR_COLLECTIVE_VERSION 6U

/*
 * A call, in 52 bits: the count, then four bits each for the type, reduction and collective.
 * A broadcast has its root in place of the reduction, and a reduce at the top of the count.
 */
#define TWR_ROOT_SHIFT 36
#define TWR_COUNT_BITS 40
#define TWR_CALL_BITS 52
#define TWR_MAX_COUNT ((UINT64_C(1) << TWR_COUNT_BITS) - 1)
#define TWR_CALL_MASK ((UINT64_C(1) << TWR_CALL_BITS) - 1)
#define TWR_CALL_COUNT(call) (TWR_MAX_COUNT & (call))
#define TWR_CALL_TYPE(call) ((unsigned int)((call) >> TWR_COUNT_BITS) & 15U)
#define TWR_CALL_REDUCTION(call) ((unsigned int)((call) >> (TWR_COUNT_BITS + 4)) & 15U)
#define TWR_CALL_COLLECTIVE(call) ((unsigned int)((call) >> (TWR_COUNT_BITS + 8)) & 15U)

TWR_SHARED uint64_t twr_call(enum twr_collective collective, uint64_t count, unsigned int type,
			     unsigned int reduction)
{
	return (uint64_t)(collective << 8 | reduction << 4 | type) << TWR_COUNT_BITS | count;
}

/* Whether it is an all-reduce of the kind that decoding makes. */
TWR_SHARED bool twr_sums_floats(uint64_t call)
{
	unsigned int collective = TWR_CALL_COLLECTIVE(call);

	return (collective == TWR_COLLECTIVE_ALL_REDUCE ||
		collective == TWR_COLLECTIVE_ALL_REDUCE_NORM) &&
	       TWR_CALL_REDUCTION(call) == TWR_SUM && TWR_CALL_TYPE(call) <= TWR_F32;
}

/* Whether it moves bf16, or bytes that may be bf16, or adds it. */
TWR_SHARED bool twr_is_packable(uint64_t call, enum twr_collective collective)
{
	if (twr_reduces(collective) && TWR_CALL_REDUCTION(call) != TWR_SUM &&
	    TWR_CALL_REDUCTION(call) != TWR_AVG)
		return false;
	return TWR_CALL_TYPE(call) == TWR_BF16 || TWR_CALL_TYPE(call) == TWR_BYTES;
}

/*
 * A signal's value: the lane's step, above the call. Every call begins with a step on lane 0, so
 * ranks that disagree find out there, however differently they planned the rest.
 */
#define TWR_STEP_MASK (~TWR_CALL_MASK)

TWR_SHARED uint64_t twr_signal_value(uint32_t step, uint64_t call)
{
	return (uint64_t)(step + 1) << TWR_CALL_BITS | call;
}

/* Why a rank gave up, as its TWR_OP_ABORT tells the others. */
enum twr_cause {
	TWR_CAUSE_DISAGREED = 1, /* the detail is the reporter's call */
	TWR_CAUSE_LOST = 2, /* the detail is the status of the channel to the culprit */
	TWR_CAUSE_LATE = 3, /* the detail is the time-out in milliseconds */
	TWR_CAUSE_OVERLAP = 4, /* two of the reporter's calls ran at once */
	TWR_CAUSE_LOCAL = 5, /* the reporter could not go on; the detail is an errno */
	TWR_CAUSE_IN_ROWS = 6, /* the culprit's uneven counts exceed its input */
	TWR_CAUSE_OUT_ROWS =
		7, /* the detail is the rows for the reporter, which exceed its output */
	TWR_CAUSE_BOTH_SEND = 8, /* each waits in a send for the other to receive */
	TWR_CAUSE_UNSENT = 9, /* a call's last puts did not leave; the detail is the time-out */
	TWR_CAUSE_CORRUPT = 10, /* the culprit's put could not be unpacked */
};

#define TWR_REASON_CAUSE(reason) ((unsigned int)((reason) >> 60))
#define TWR_REASON_REPORTER(reason) ((unsigned int)((reason) >> 56) & 15U)
#define TWR_REASON_CULPRIT(reason) ((unsigned int)((reason) >> 52) & 15U)
#define TWR_REASON_DETAIL(reason) (TWR_CALL_MASK & (reason))

TWR_SHARED uint64_t twr_reason(enum twr_cause cause, uint32_t reporter, uint32_t culprit,
			       uint64_t detail)
{
	return (uint64_t)((uint32_t)cause << 8 | reporter << 4 | culprit) << TWR_CALL_BITS | detail;
}

/* How a call failed on this rank. */
struct twr_failure {
	uint64_t reason; /* zero until it has; a kernel writes it last */
	uint64_t call;
	uint64_t peer_call; /* the culprit's, with TWR_CAUSE_DISAGREED */
	uint32_t hold_ms; /* from the host: how long a failed kernel waits for it to be cleared */
};

/*
 * The send region, which no peer can write:   a struct twr_failure, the zero cell,
 *                                             pieces[lane][slot][index], pipes
 * The receive region, exported as slot 0:     hellos[rank], signals[lane][slot][rank],
 *                                             pieces[lane][slot][neighbour],
 *                                             floods[lane][slot][rank], pipes
 * The hellos stay where they are in every version.
 */
#define TWR_RECEIVE_SLOT 0U
#define TWR_SIGNAL_ROW ((uint32_t)(TWR_MAX_RANKS * sizeof(struct twr_signal)))
#define TWR_ZERO_OFFSET ((uint32_t)sizeof(struct twr_failure))
#define TWR_SEND_START TWR_PIECE_ALIGN
#define TWR_RECEIVE_START ((1 + TWR_MAX_LANES * TWR_SLOTS) * TWR_SIGNAL_ROW)

#define TWR_MAX_PIPES 32U /* to all peers together */

/* All that a call leaves for the next. Each counts from the communicator's creation, and may wrap. */
struct twr_counters {
	uint32_t steps[TWR_MAX_LANES];
	uint32_t floods[TWR_MAX_LANES]; /* how many of those steps were floods */
	uint32_t sent[TWR_MAX_PIPES]; /* chunks; see pipe.h */
	uint32_t received[TWR_MAX_PIPES];
	struct twr_savings savings[TWR_MAX_LANES];
	struct twr_call_span span; /* of the last collective */
};

/* A lane copies its savings here, behind the timeline, where the host can read them at any time. */
TWR_SHARED struct twr_savings *twr_shown_savings(struct twr_call_span *timeline, uint32_t lane)
{
	return (struct twr_savings *)(timeline + TWR_TIMELINE_SPANS) + lane;
}

#define TWR_TIMELINE_BYTES                                   \
	(TWR_TIMELINE_SPANS * sizeof(struct twr_call_span) + \
	 TWR_MAX_LANES * sizeof(struct twr_savings))

/* One step of one lane, with the lane's counters as they are before it. */
struct twr_step {
	uint32_t lane;
	uint32_t number;
	uint32_t floods;
};

/* A rank numbers its peers from 0 to ranks - 2, in rank order. */
TWR_SHARED uint32_t twr_peer_index(uint32_t rank, uint32_t peer)
{
	return peer - (peer > rank);
}

TWR_SHARED uint32_t twr_peer_rank(uint32_t rank, uint32_t index)
{
	return index + (index >= rank);
}

TWR_SHARED uint32_t twr_step_slot(struct twr_step step)
{
	return step.lane * TWR_SLOTS + step.number % TWR_SLOTS;
}

TWR_SHARED uint32_t twr_hello_offset(uint32_t from)
{
	return from * (uint32_t)sizeof(struct twr_signal);
}

TWR_SHARED uint32_t twr_signal_offset(struct twr_step step, uint32_t from)
{
	return (1 + twr_step_slot(step)) * TWR_SIGNAL_ROW + twr_hello_offset(from);
}

TWR_SHARED uint32_t twr_send_offset(const struct twr_layout *layout, struct twr_step step,
				    uint32_t index)
{
	return TWR_SEND_START +
	       (twr_step_slot(step) * layout->send_pieces + index) * layout->capacity;
}

TWR_SHARED uint32_t twr_receive_offset(const struct twr_layout *layout, struct twr_step step,
				       uint32_t index)
{
	return TWR_RECEIVE_START + (twr_step_slot(step) * layout->links + index) * layout->capacity;
}

TWR_SHARED uint32_t twr_flood_offset(const struct twr_layout *layout, struct twr_step step,
				     uint32_t origin)
{
	struct twr_step end = { layout->lanes, 0, 0 }, flood = { step.lane, step.floods, 0 };

	return twr_receive_offset(layout, end, 0) +
	       (twr_step_slot(flood) * layout->ranks + origin) * layout->flood_capacity;
}

/* The lanes' part of a region ends where one more lane would begin. */
TWR_SHARED uint32_t twr_lanes_send_size(const struct twr_layout *layout)
{
	struct twr_step end = { layout->lanes, 0, 0 };

	return twr_send_offset(layout, end, 0);
}

TWR_SHARED uint32_t twr_lanes_receive_size(const struct twr_layout *layout)
{
	struct twr_step end = { layout->lanes, 0, 0 };

	return twr_flood_offset(layout, end, 0);
}

/* Each lane has the doorbell of its own number. The one after them carries only the abort. */
TWR_SHARED uint32_t twr_abort_doorbell(const struct twr_layout *layout)
{
	return layout->lanes;
}

/* Two steps' requests are live at once, and a flood has at most two for each rank. */
TWR_SHARED uint32_t twr_ring_depth(const struct twr_layout *layout)
{
	uint32_t depth = 4;

	while (depth < 2 * TWR_SLOTS * layout->ranks)
		depth *= 2;
	return depth;
}

/* What a rank needs in order to write requests. */
struct twr_wire {
	struct twr_layout layout;
	uint32_t rank;
	uint32_t send_region;
	uint32_t receive_region;
	uint32_t neighbours; /* a bit for each rank; on a mesh, all but this one */
	uint32_t forwards; /* the requests of a flood, beyond a put to each neighbour */
	/* These go by peer index. */
	uint32_t channels[TWR_MAX_RANKS - 1];
	uint8_t status_indexes[TWR_MAX_RANKS - 1];
	uint8_t places[TWR_MAX_RANKS - 1]; /* this rank's place in that neighbour's slots */
	uint8_t via[TWR_MAX_RANKS - 1]; /* the index of the neighbour that brings its floods */
	uint8_t hops[TWR_MAX_RANKS]; /* by rank: how far its floods travel to get here */
};

/* On a mesh: the put of @step to the peer with @index, from the slot's send piece @source. */
TWR_SHARED struct twr_request twr_step_request(const struct twr_wire *wire, struct twr_step step,
					       uint64_t call, uint32_t index, uint32_t source,
					       uint32_t length)
{
	uint32_t index_there = twr_peer_index(twr_peer_rank(wire->rank, index), wire->rank);
	struct twr_request request = {
		.op = TWR_OP_PUT,
		.channel = wire->channels[index],
		.src_region = wire->send_region,
		.dst_slot = TWR_RECEIVE_SLOT,
		.signal_slot = TWR_RECEIVE_SLOT,
		.src_offset = twr_send_offset(&wire->layout, step, source),
		.dst_offset = twr_receive_offset(&wire->layout, step, index_there),
		.length = length,
		.signal_offset = twr_signal_offset(step, wire->rank),
		.signal_value = twr_signal_value(step.number, call),
	};

	return request;
}

#endif /* TWR_WIRE_H */
