/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The engine turns rings into RDMA work. This is its interface to a backend.
 *
 * The engine allocates nothing, takes no lock and reads no clock. A backend embeds these structs,
 * zeroed, in its own; fills the fields marked "backend"; and calls every function here under one
 * lock. The ops are called under that lock too, and must not call back into the engine. After any
 * call other than twr_eng_turn(), the backend wakes its poller. Functions that take a uapi struct
 * check it and return the errors that twinrail_ioctl.h gives.
 */
#ifndef TWR_ENGINE_H
#define TWR_ENGINE_H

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

#define TWR_ENG_FOREVER (~0ULL)

struct twr_eng;
struct twr_eng_channel;
struct twr_eng_part;
struct twr_eng_rail;
struct twr_eng_region;

enum twr_wr_op {
	TWR_WR_WRITE, /* from @address, under @lkey */
	TWR_WR_WRITE_INLINE, /* from @bytes, which last only for the call; may be empty */
	TWR_WR_SEND_INLINE, /* likewise; the far backend gives it to twr_eng_receive() */
};

/* A work request. */
struct twr_wr {
	enum twr_wr_op op;
	u32 length;
	union {
		u64 address;
		const void *bytes;
	};
	u32 lkey;
	u32 rkey;
	u64 remote;
};

struct twr_eng_ops {
	/*
	 * Post a chain, to be carried out in order. Only its last work request asks for a
	 * completion. Any error fails the rail.
	 */
	int (*post)(struct twr_eng_rail *rail, const struct twr_wr *chain, unsigned int count);
	/*
	 * Return how many more chains have completed, at most TWR_ENG_POLL_BATCH. If one failed,
	 * return -ETIMEDOUT for a silent peer, and any other error otherwise.
	 */
	int (*poll)(struct twr_eng_rail *rail);
	/*
	 * The far endpoints are known. Connect the rails in use, in any context. Then call
	 * twr_eng_rail_failed() for any that could not be, and always twr_eng_channel_connected().
	 */
	void (*connect)(struct twr_eng_channel *channel);
	/*
	 * Stop all its rails, whichever it has by now. No post or poll of them follows. Return true
	 * if no source is being read any more; or false, and call twr_eng_channel_halted() when so.
	 */
	bool (*halt)(struct twr_eng_channel *channel);
	/* Carry this to twr_eng_control() at the peer, off the rails. It may be lost. */
	void (*control)(struct twr_eng_channel *channel, const void *message, size_t length);
	/* The answer of twr_eng_channel_wait() or twr_eng_channel_left() may have changed. */
	void (*changed)(struct twr_eng_channel *channel);
	/* Optional, for a backend that cannot read a region at its address. Each word is read once. */
	struct twr_signal (*read)(const struct twr_eng_region *region, u64 address);

	/* Healing. A backend has all of these or none; with none, a failed rail ends its channel. */

	/*
	 * A mask of the rail ids that the channel could be given now: allowed by its open, proved,
	 * with a link, and on a half where all the domain's regions have keys. Must be quick.
	 */
	u32 (*usable)(const struct twr_eng_channel *channel);
	/*
	 * The channel is halted, and the engine has set each rail's id anew. In any context, destroy
	 * the old rails, so that nothing more can land from them: that is the fence. Make the new
	 * ones and fill their "backend" fields. Then call twr_eng_rail_failed() for any that could
	 * not be made, and always twr_eng_channel_renewed(). connect() follows, as at first.
	 *
	 * Until a renew() or connect() is answered, the ids and far endpoints stay as they are, and
	 * halt() comes only if the channel ends, after which no answer is needed.
	 */
	void (*renew)(struct twr_eng_channel *channel);
	/* As control(), for a channel that has ended and may have been freed. */
	void (*answer)(struct twr_eng *engine, u64 peer, const void *message, size_t length);
};

struct twr_eng {
	const struct twr_eng_ops *ops;
	struct twr_list rings; /* those being served */
	struct twr_list channels; /* those that have not ended */
	struct twr_list active; /* those with something to reap or to send */
	u32 gpu_rings;
	bool awaiting; /* a queue was held for a signal in this turn */
	u32 urgent; /* chains in flight, liveness writes aside */
	bool asleep;
	u64 last_busy_ns;
	u64 next_tick_ns;
};

/* Maps handles to objects that begin with their u32 handle. */
struct twr_table {
	u32 next;
	u32 count;
	u16 generation;
};

struct twr_eng_domain {
	struct twr_eng *engine;
	struct twr_table region_table, ring_table, channel_table;
	u32 *regions[TWR_ENG_REGIONS];
	u32 *rings[TWR_ENG_RINGS];
	u32 *channels[TWR_ENG_CHANNELS];
};

struct twr_eng_region {
	u32 handle;
	u32 users; /* exports and unfinished puts */
	u64 address; /* also its address in work requests, here and at the peer */
	u64 length;
	bool remote;
	/* backend: valid for every half that one of the domain's live channels uses */
	struct {
		u32 lkey, rkey;
	} keys[TWR_ENG_HALVES];
};

struct twr_eng_ring {
	u32 handle;
	u32 doorbell_count;
	u32 depth;
	u32 first_doorbell; /* where a scan starts */
	bool gpu;
	enum twr_fault fault;
	u64 address, length; /* in the process */
	struct twr_eng_domain *domain;
	struct twr_list node;
	struct twr_ring_header *header;
	u32 *status, *doorbells, *done;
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

/* A posted chain that has not completed. */
struct twr_eng_part {
	struct twr_eng_put *put; /* NULL for the engine's own traffic */
	u32 bytes;
	u16 slots;
	bool urgent;
};

struct twr_eng_rail {
	u8 id; /* backend; TWR_NO_RAIL if there is none, or the peer has not got it */
	u8 half; /* backend: the index into a region's keys */
	bool peer_left;
	struct twr_eng_endpoint local; /* backend */
	struct twr_eng_endpoint remote;
	struct twr_eng_counters *counters; /* backend; rails may share them */
	struct twr_eng_channel *channel;
	u64 tx_bytes;
	u32 owed; /* messages waiting for room */
	u32 used_slots;
	u32 head, tail;
	struct twr_eng_part parts[TWR_ENG_SEND_DEPTH];
};

/* A region that the peer exported. */
struct twr_eng_import {
	u64 address;
	u64 length; /* zero for an empty slot */
	u32 rkey[TWR_CHANNEL_RAILS];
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
	bool connected; /* our queue pairs point at the peer's */
	bool peer_connected; /* and the other way round */
	bool was_open;
	bool halted;
	u32 farewell; /* enum twr_wire_farewell; nonzero once this end is leaving */
	u64 farewell_reason;
	bool exporting; /* @export_slot awaits the peer's confirmation */
	bool withdrawing;
	u32 export_slot;
	bool owes_withdrawal; /* a confirmation, once the puts rung before it are done */
	u32 unanswered; /* offers sent in vain since the peer's arrived */
	struct twr_eng *engine;
	struct twr_eng_ring *ring;
	struct twr_list node, active_node;
	struct twr_eng_rail *first, *last; /* the rails in use; the same if there is one */
	struct twr_eng_rail rails[TWR_CHANNEL_RAILS]; /* by half of the port: id & 1 */
	struct twr_eng_import imports[TWR_ENG_SLOTS];
	struct twr_eng_region *exports[TWR_ENG_SLOTS];
};

/* The rails in use. There are none until the peer's offer has arrived. */
#define twr_for_each_rail(rail, channel) \
	for (struct twr_eng_rail *rail = (channel)->first; rail && rail <= (channel)->last; rail++)

/* Whether a halt has to wait for the NIC. */
bool twr_eng_rail_reads_sources(const struct twr_eng_rail *rail);

/* The poller */

void twr_eng_init(struct twr_eng *engine, const struct twr_eng_ops *ops);
/* One pass over doorbells and completions. Returns whether there was or still is work. */
bool twr_eng_poll(struct twr_eng *engine);
/*
 * The body of the poller's loop: some passes, and the timers. Returns how many nanoseconds to
 * sleep: zero to spin, TWR_ENG_FOREVER with no ring to watch. A wake, even one that came during
 * this call, must end that sleep.
 */
u64 twr_eng_turn(struct twr_eng *engine, u64 now_ns);

/* Domains. These two need no lock. */

int twr_eng_hello(struct twr_ioc_hello *hello);
void twr_eng_domain_init(struct twr_eng_domain *domain, struct twr_eng *engine);

/* Whether all that the domain has rung is done. */
bool twr_eng_domain_idle(struct twr_eng_domain *domain);

/* NULL for a bad handle. */
struct twr_eng_region *twr_eng_region_find(struct twr_eng_domain *domain, u32 handle);
struct twr_eng_ring *twr_eng_ring_find(struct twr_eng_domain *domain, u32 handle);
struct twr_eng_channel *twr_eng_channel_find(struct twr_eng_domain *domain, u32 handle);

/* Regions: init checks @arg and needs no lock; the backend then pins, sets the keys, and adds. */

int twr_eng_region_init(struct twr_eng_region *region, const struct twr_ioc_region *arg);
int twr_eng_region_add(struct twr_eng_domain *domain, struct twr_eng_region *region);
int twr_eng_region_remove(struct twr_eng_domain *domain, struct twr_eng_region *region);

/*
 * Rings: plan checks @arg, fills its layout, and gives the size of the zeroed, 8-byte aligned
 * @state that add needs; it needs no lock. @memory is the backend's view of the process's ring.
 */

int twr_eng_ring_plan(struct twr_ioc_ring *arg, size_t *state_size);
int twr_eng_ring_add(struct twr_eng_domain *domain, struct twr_eng_ring *ring,
		     struct twr_ioc_ring *arg, void *memory, void *state);
int twr_eng_ring_remove(struct twr_eng_ring *ring);

/* Channels: check needs no lock; the backend then makes its queue pairs, and opens. */

int twr_eng_channel_check(const struct twr_ioc_open *arg);
int twr_eng_channel_open(struct twr_eng_domain *domain, struct twr_eng_channel *channel,
			 struct twr_ioc_open *arg);
int twr_eng_channel_export(struct twr_eng_channel *channel, const struct twr_ioc_export *arg);
/* Does not sleep: -EAGAIN means not yet. */
int twr_eng_channel_wait(const struct twr_eng_channel *channel, struct twr_ioc_wait *arg);
/* Fills all but the devices' names. */
int twr_eng_channel_query(const struct twr_eng_channel *channel, struct twr_ioc_query *arg);

/*
 * Closing takes three steps. Close (for the call) or abandon (for a process that has gone) says
 * goodbye behind the data on every rail. The backend waits, within reason, for left. Remove then
 * halts the channel, and tells the peer through the control path if the goodbye did not arrive.
 */
int twr_eng_channel_close(struct twr_eng_channel *channel, const struct twr_ioc_close *arg);
void twr_eng_channel_abandon(struct twr_eng_channel *channel);
bool twr_eng_channel_left(const struct twr_eng_channel *channel);
void twr_eng_channel_remove(struct twr_eng_channel *channel);

/* What happens to channels. All of these ignore a channel that has ended. */

void twr_eng_channel_connected(struct twr_eng_channel *channel);
void twr_eng_control(struct twr_eng *engine, u64 peer, const void *message, size_t length);
void twr_eng_receive(struct twr_eng_rail *rail, const void *message, size_t length);
/* Also when a rail in use has lost its link or its device, or its path has been replaced. */
void twr_eng_rail_failed(struct twr_eng_rail *rail, enum twr_fault fault);
void twr_eng_channel_fail(struct twr_eng_channel *channel, enum twr_fault fault, u64 reason);

/* The answers to the ops of these names. */
void twr_eng_channel_halted(struct twr_eng_channel *channel);
void twr_eng_channel_renewed(struct twr_eng_channel *channel);
/* usable() may have another answer for some channel. */
void twr_eng_paths_changed(struct twr_eng *engine);

#endif /* TWR_ENGINE_H */
