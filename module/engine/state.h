/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The engine's limits and objects. A backend allocates them; engine.h says how it uses them. */
#ifndef TWR_ENGINE_STATE_H
#define TWR_ENGINE_STATE_H

#include "../uapi/twinrail_ioctl.h"
#include "list.h"

/* Limits, reported by TWR_IOC_HELLO. The tables' sizes are powers of two. */
#define TWR_ENG_REGIONS 16384U
#define TWR_ENG_RINGS 1024U
#define TWR_ENG_CHANNELS 1024U
#define TWR_ENG_RING_CHANNELS 64U
#define TWR_ENG_DOORBELLS 256U
#define TWR_ENG_REQUESTS 16384U
#define TWR_ENG_SLOTS 256U

/* What the engine needs of a backend's queue pairs. */
#define TWR_ENG_HALVES 16U /* halves are numbered below this */
#define TWR_ENG_SEND_DEPTH 256U /* work requests outstanding on a rail */
#define TWR_ENG_RECV_DEPTH 8U /* receive buffers to keep posted */
#define TWR_ENG_MESSAGE_SIZE 56U /* the longest inline write or send */
#define TWR_ENG_CHAIN 2U /* the most work requests in one post */
#define TWR_ENG_POLL_BATCH 16U /* the most completions asked for in one poll */

/* The detour counts as one more rail, on one more half, whose keys are all zero. */
#define TWR_DETOUR_RAIL (TWR_PEER_RAILS + 1U)
#define TWR_DETOUR_HALF TWR_ENG_HALVES

#define TWR_ENG_HOT_RINGS 16U /* of one user, that are scanned in every pass */
#define TWR_ENG_RESTING_DOORBELLS 32768U /* the most that are looked at after a rest */
#define TWR_ENG_BUCKETS 256U
#define TWR_ENG_LOG 512U /* the parts of puts that a channel remembers */
#define TWR_ENG_ENDED 512U /* the ended channels that an engine answers for */
#define TWR_ENG_ASKED 6U /* the most slots or signals in one question to the peer */

/* What is kept of an ended channel, for a peer that has not heard. */
struct twr_eng_ended {
	u64 peer;
	u64 nonce, peer_nonce;
	u64 reason;
	u8 secret[TWR_SECRET_SIZE];
	u32 epoch;
	u16 farewell;
	u16 repeats; /* still to be sent unasked */
};

struct twr_eng {
	const struct twr_eng_ops *ops;
	struct twr_list hot; /* rings; see attention.c */
	struct twr_list users; /* those with cold rings */
	struct twr_list rings; /* those being served */
	struct twr_list channels; /* those that have not ended */
	struct twr_list active; /* those with something to reap or to send */
	u32 gpu_rings;
	u32 doorbells; /* of @rings */
	bool awaiting; /* a queue was held for a signal in this turn */
	u32 urgent; /* chains in flight, liveness writes aside */
	bool asleep;
	bool outlives; /* backend: what is posted goes on if its process ends; may change */
	u64 last_busy_ns;
	u64 next_tick_ns, last_tick_ns;
	u64 clock_ms; /* moves at ticks, and stands still while the poller cannot run */
	u64 next_round_ms; /* of liveness writes and repeated messages */
	u32 heal_ms; /* the node's setting; a backend may change it at any time */
	u32 extra_window; /* backend: more bytes that a half may have in flight, on a long wire */
	u32 senders[TWR_DETOUR_HALF + 1]; /* rails with data in flight */
	u32 ended_count;
	bool repeating; /* an ended channel has repeats left */
	struct twr_eng_ended ended[TWR_ENG_ENDED];
	struct twr_list buckets[TWR_ENG_BUCKETS]; /* @channels, by secret */
};

/* Maps handles to objects that begin with their u32 handle. */
struct twr_table {
	u32 next;
	u32 count;
	u16 generation;
};

/* Those among whom the poller's time is shared. */
struct twr_eng_user {
	struct twr_list node;
	struct twr_list cold;
	u32 hot;
	u32 channels; /* that have not ended */
};

struct twr_eng_domain {
	struct twr_eng *engine;
	struct twr_eng_user *user; /* @own_user, unless the backend changes it before any ring */
	struct twr_eng_user own_user;
	struct twr_table region_table, ring_table, channel_table;
	u32 *regions[TWR_ENG_REGIONS];
	u32 *rings[TWR_ENG_RINGS];
	u32 *channels[TWR_ENG_CHANNELS];
	/* Where @rings are in the process, so that adding a region need not visit each. */
	struct twr_span {
		u64 address, length;
	} ring_spans[TWR_ENG_RINGS];
};

struct twr_eng_region {
	u32 handle;
	u32 users; /* exports and unfinished puts */
	u64 address; /* also its address in work requests, here and at the peer */
	u64 length; /* zero once it has failed */
	bool remote, relaxed;
	/* backend: valid for every half that one of the domain's live channels uses */
	struct {
		u32 lkey, rkey;
	} keys[TWR_DETOUR_HALF + 1];
};

struct twr_eng_ring {
	u32 handle;
	u32 doorbell_count;
	u32 depth;
	u32 first_doorbell; /* where a scan starts */
	u32 past_withdrawal; /* doorbells known to have done what was rung before the last */
	u32 detour_news, detour_work;
	u32 posted_at_round; /* on all its doorbells together */
	u32 checked; /* bytes of tagged sources, in this scan */
	bool gpu;
	bool unfenced;
	bool hot;
	bool fresh; /* it has not been hot for a whole round yet */
	enum twr_fault fault;
	struct twr_eng_domain *domain;
	struct twr_list node, attention;
	struct twr_ring_header *header;
	u32 *status, *doorbells, *done;
	u32 *sent; /* NULL unless the ring has them */
	struct twr_request *requests;
	u32 *posted; /* per doorbell: requests wholly posted */
	struct twr_eng_queue *queues;
	struct twr_eng_channel *channels[TWR_ENG_RING_CHANNELS];
};

struct twr_eng_counters {
	u64 tx_bytes;
	u64 tx_puts;
	u64 errors;
};

struct twr_eng_endpoint {
	u32 qpn;
	u32 psn;
};

/* In a record's masks: a signal's words are bits 0 and 1. */
#define TWR_WORDS 3U
#define TWR_DATA 4U

/* A part of a put: enough to tell after a fault whether it landed, and to send it again. */
struct twr_eng_record {
	struct twr_eng_put *put; /* NULL once the part is known to have landed */
	u64 src, dst;
	u64 signal, value;
	u32 bytes;
	u8 side; /* parts of one side take one rail, in order */
	u8 words; /* those that it sets */
	u8 missing; /* what may not have landed */
	u8 findings; /* verdict.c's */
};

/* A posted chain that has not completed. */
struct twr_eng_part {
	struct twr_eng_record *record; /* NULL for the engine's own traffic */
	u32 bytes;
	u16 slots;
	u16 urgent; /* 1, or 0 for a liveness write */
};

struct twr_eng_rail {
	u8 id; /* backend; TWR_NO_RAIL if there is none, or the peer has not got it */
	u8 half; /* backend: the index into a region's keys */
	bool peer_left;
	bool refused; /* a post has failed */
	struct twr_eng_endpoint local; /* backend */
	struct twr_eng_endpoint remote;
	struct twr_eng_counters *counters; /* backend; rails may share them */
	struct twr_eng_channel *channel;
	const struct twr_eng_ops *ops; /* for posting and polling */
	u64 tx_bytes; /* since the channel last healed */
	u64 tx_before;
	u32 bytes_in_flight;
	u32 owed; /* messages waiting for room */
	u32 used_slots; /* every chain takes one at least */
	u32 head, tail;
	struct { /* as of the last tick */
		u32 head;
		bool busy;
		u32 quiet_ms; /* with something in flight, and nothing completed */
		u32 witnesses; /* ticks of that time in which the other rail got on */
	} watch;
	struct twr_eng_part parts[TWR_ENG_SEND_DEPTH];
};

/* A region that the peer exported. */
struct twr_eng_import {
	u64 address;
	u64 length; /* zero for an empty slot */
	u64 withdrawn; /* the length that it had, until the puts that may need its keys are done */
	u32 rkey[TWR_CHANNEL_RAILS];
};

/* Masks of rail ids. */
struct twr_eng_paths {
	u8 usable;
	u8 held; /* they failed lately, and are taken only if there is no other */
	u8 failed; /* of those, the ones that the channel was using just now */
	bool detour; /* it is ready */
};

struct twr_eng_detour {
	bool allowed;
	bool ready;
	bool fencing; /* the backend has renewed its rails, and the process has not caught up */
	u32 epoch; /* nonzero from when it is chosen until it is halted */
	u32 seen; /* the epoch that the process is in */
	bool alerted; /* and the process has not called since */
	u64 alerted_ms;
	u32 head, tail, completed;
	struct twr_eng_rail rail;
	struct twr_eng_counters counters;
	struct twr_detour_work work[TWR_ENG_SEND_DEPTH];
};

struct twr_eng_healing {
	u32 deadline_ms; /* zero if the channel does not heal */
	u32 count;
	u32 attempts; /* sets of rails made in this outage */
	enum twr_fault cause; /* the most telling failure at this end in this outage */
	u8 cause_rail;
	u8 failed; /* a mask of ids, of the rails that were made last */
	u64 since_ms; /* when the outage began, moved on by the time that was excused */
	u64 made_ms;
	u32 daemon_wait_ms; /* in this outage */
	enum twr_fault excuse; /* the peer's latest */
	u64 excused_until_ms;
	struct twr_eng_paths ours, theirs; /* fixed for an epoch, so that both ends choose alike */
	bool heard; /* @theirs is of this epoch */
	u32 notices; /* sent in vain, of a second rail */
	struct twr_eng_hold {
		u64 until_ms;
		u32 doublings;
	} holds[TWR_PEER_RAILS];

	/* recover.c's */
	u8 stage;
	u8 asked_count;
	u8 answer_length;
	u32 cursor;
	u64 asked[TWR_ENG_ASKED];
	u8 answer[TWR_ENG_MESSAGE_SIZE];
};

struct twr_eng_channel {
	u32 handle;
	u32 status_index;
	enum twr_channel_state state;
	enum twr_fault fault;
	u64 reason;
	u64 peer; /* backend: any number that tells peers apart */
	u64 nonce; /* backend: random and nonzero; tells this channel from earlier ones */
	u64 peer_nonce; /* zero until the peer's offer arrives */
	u32 epoch; /* names this set of queue pairs */
	u8 secret[TWR_SECRET_SIZE];
	u32 blocked; /* why no put may be posted: enum twr_blocked */
	u32 log_tail;

	/* Of this epoch: */
	bool made; /* our queue pairs exist */
	bool offered; /* the peer's do, at @far */
	bool connected; /* ours point at the peer's */
	bool peer_connected; /* and the other way round */
	struct twr_eng_endpoint far[TWR_CHANNEL_RAILS];

	/* Of the backend's rails: */
	bool asked; /* a renew() or a connect() has not been answered */
	bool spoiled; /* they are of an earlier epoch, or there are none */
	bool halted; /* halt() has been called */
	bool stopping; /* and has not been answered */

	bool picky; /* it was opened for certain rails, so no other will ever do */
	bool was_open;
	u16 traffic_class; /* as in struct twr_ioc_open */
	bool over; /* it has ended, or will with @last_fault once its rails have stopped */
	enum twr_fault last_fault;
	u32 farewell; /* enum twr_wire_farewell; nonzero once this end is leaving */
	u64 farewell_reason;
	bool exporting; /* @export_slot awaits the peer's confirmation */
	bool withdrawing;
	u32 export_slot;
	bool owes_withdrawal; /* a confirmation, once the puts rung before it are done */
	bool withdrawal_is_late; /* and may be for ever, so that only ticks look at it */
	u32 withdrawn_slot;
	u64 met_ms;
	struct twr_eng *engine;
	struct twr_eng_ring *ring;
	struct twr_list node, active_node, bucket_node;
	struct twr_eng_rail *first, *last; /* the rails in use; the same if there is one */
	struct twr_eng_rail rails[TWR_CHANNEL_RAILS]; /* by half of the port: id & 1 */
	struct twr_eng_healing healing;
	struct twr_eng_detour detour;
	struct twr_eng_record log[TWR_ENG_LOG]; /* in the order of posting */
	struct twr_eng_import imports[TWR_ENG_SLOTS];
	struct twr_eng_region *exports[TWR_ENG_SLOTS];
};

#endif /* TWR_ENGINE_STATE_H */
