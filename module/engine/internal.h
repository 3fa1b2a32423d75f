/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What the engine's files share, and backends do not need. */
#ifndef TWR_ENGINE_INTERNAL_H
#define TWR_ENGINE_INTERNAL_H

#include "engine.h"
#include "wire.h"

/* A request that has been taken and is not done. */
struct twr_eng_put {
	struct twr_eng_queue *queue;
	struct twr_eng_region *source; /* NULL if it has no data */
	u32 parts; /* in flight */
};

/* A checked request, as far as it is not posted yet. */
struct twr_eng_transfer {
	struct twr_eng_channel *channel; /* NULL when there is none */
	struct twr_eng_put *put;
	u64 src, dst, left;
	u64 signal, value;
	u32 dst_rkey[TWR_CHANNEL_RAILS];
	u32 signal_rkey[TWR_CHANNEL_RAILS];
	bool striped;
};

/* The engine's side of one doorbell. */
struct twr_eng_queue {
	struct twr_eng_ring *ring;
	struct twr_eng_put *puts; /* by request number, modulo the depth */
	u32 index;
	u32 done;
	u32 bytes_in_flight;
	u32 rung_at_close; /* the doorbell when a channel of the ring was last removed */
	u32 rung_at_withdrawal; /* and when a peer last withdrew an export */
	u8 awaiting; /* looks in vain at the next request's signal, counted up to 2 */
	struct twr_eng_transfer transfer;
};

/* What a rail has yet to send, in the order in which it goes. */
enum twr_owed {
	TWR_OWE_CONFIRM = 1,
	TWR_OWE_EXPORT = 2,
	TWR_OWE_GOODBYE = 4,
	TWR_OWE_LIVENESS = 8,
};

static inline bool twr_is_zero(const void *bytes, size_t length)
{
	const u8 *byte = bytes;

	while (length && !byte[length - 1])
		length--;
	return !length;
}

static inline bool twr_within(u64 offset, u64 length, u64 size)
{
	return offset <= size && length <= size - offset;
}

/* domain.c */

/* Whether there is a signal at @offset, which may be any number. If so, reads it. */
bool twr_eng_region_signal(const struct twr_eng *engine, const struct twr_eng_region *region,
			   u64 offset, struct twr_signal *signal);

int twr_table_add(struct twr_table *table, u32 **slots, u32 size, u32 *object);
void twr_table_remove(struct twr_table *table, u32 **slots, u32 size, u32 *object);

/* The index is masked, not compared, so that not even speculation leaves the table. */
static inline u32 *twr_table_find(u32 *const *slots, u32 size, u32 handle)
{
	u32 *object = slots[handle & (size - 1)];

	return object && *object == handle ? object : NULL;
}

static inline struct twr_eng_region *twr_region_lookup(struct twr_eng_domain *domain, u32 handle)
{
	return (struct twr_eng_region *)twr_table_find(domain->regions, TWR_ENG_REGIONS, handle);
}

static inline struct twr_eng_channel *twr_channel_lookup(struct twr_eng_domain *domain, u32 handle)
{
	return (struct twr_eng_channel *)twr_table_find(domain->channels, TWR_ENG_CHANNELS, handle);
}

bool twr_eng_overlaps_ring(struct twr_eng_domain *domain, u64 address, u64 length);
bool twr_eng_overlaps_remote_region(struct twr_eng_domain *domain, u64 address, u64 length);

/* ring.c */

void twr_eng_ring_fail(struct twr_eng_ring *ring, u32 doorbell, enum twr_fault fault, u64 reason);

/* queue.c */

bool twr_eng_ring_scan(struct twr_eng_ring *ring);
void twr_eng_ring_note_close(struct twr_eng_ring *ring);
/* Of the queue's next request. */
bool twr_eng_rung_before_close(const struct twr_eng_queue *queue);
void twr_eng_ring_note_withdrawal(struct twr_eng_ring *ring);
bool twr_eng_ring_passed_withdrawal(const struct twr_eng_ring *ring);
void twr_eng_part_finished(const struct twr_eng_part *part);
void twr_eng_ring_drop_transfers(struct twr_eng_ring *ring, const struct twr_eng_channel *channel);

/* await.c */

enum twr_fault twr_eng_start_other(struct twr_eng_queue *queue, const struct twr_request *shared);

/* put.c */

/* The process may rewrite a request at any time, so only this copy is checked and used. */
static __always_inline struct twr_request twr_request_copy(const struct twr_request *shared)
{
	return (struct twr_request){
		.op = READ_ONCE(shared->op),
		.flags = READ_ONCE(shared->flags),
		.channel = READ_ONCE(shared->channel),
		.src_region = READ_ONCE(shared->src_region),
		.dst_slot = READ_ONCE(shared->dst_slot),
		.signal_slot = READ_ONCE(shared->signal_slot),
		.src_offset = READ_ONCE(shared->src_offset),
		.dst_offset = READ_ONCE(shared->dst_offset),
		.length = READ_ONCE(shared->length),
		.signal_offset = READ_ONCE(shared->signal_offset),
		.signal_value = READ_ONCE(shared->signal_value),
		.reserved = READ_ONCE(shared->reserved),
	};
}

enum twr_fault twr_eng_transfer_start(struct twr_eng_queue *queue, struct twr_eng_put *put,
				      const struct twr_request *request);

enum twr_progress {
	TWR_NO_ROOM,
	TWR_POSTED_SOME,
	TWR_POSTED_ALL,
	TWR_CHANNEL_ENDED, /* and the transfer has been dropped */
};

enum twr_progress twr_eng_transfer_post(struct twr_eng_queue *queue);

/* rail.c */

static inline bool twr_rail_has_room(const struct twr_eng_rail *rail)
{
	return rail->used_slots + TWR_ENG_CHAIN <= TWR_ENG_SEND_DEPTH;
}

static inline bool twr_rail_idle(const struct twr_eng_rail *rail)
{
	return rail->head == rail->tail && !rail->owed;
}

static inline void twr_channel_activate(struct twr_eng_channel *channel)
{
	if (twr_list_empty(&channel->active_node))
		twr_list_append(&channel->engine->active, &channel->active_node);
}

/* The caller has seen that there is room. Returns false if the channel has ended instead. */
static __always_inline bool twr_rail_submit(struct twr_eng_rail *rail, const struct twr_wr *chain,
					    struct twr_eng_part part)
{
	struct twr_eng_channel *channel = rail->channel;
	struct twr_eng *engine = channel->engine;

	if (unlikely(engine->ops->post(rail, chain, part.slots))) {
		twr_eng_rail_failed(rail, TWR_FAULT_RAIL_ERROR);
		return false;
	}
	rail->parts[rail->tail++ % TWR_ENG_SEND_DEPTH] = part;
	rail->used_slots += part.slots;
	engine->urgent += part.urgent;
	twr_channel_activate(channel);
	return true;
}

void twr_eng_rail_owe(struct twr_eng_rail *rail, enum twr_owed what);
void twr_eng_rail_drop_parts(struct twr_eng_rail *rail);
void twr_eng_channel_serve(struct twr_eng_channel *channel);

/* message.c */

bool twr_eng_send_owed(struct twr_eng_rail *rail);

/* connect.c */

void twr_eng_send_offer(struct twr_eng_channel *channel);
void twr_eng_send_close(struct twr_eng_channel *channel);
void twr_eng_peer_connected(struct twr_eng_channel *channel);
struct twr_eng_channel *twr_eng_channel_by_secret(struct twr_eng *engine, u64 peer,
						  const u8 *secret);

/* channel.c */

static inline bool twr_channel_ended(const struct twr_eng_channel *channel)
{
	return channel->state >= TWR_CHANNEL_CLOSED;
}

void twr_eng_channel_set_state(struct twr_eng_channel *channel, enum twr_channel_state state);
void twr_eng_channel_halt(struct twr_eng_channel *channel);
void twr_eng_peer_left(struct twr_eng_channel *channel, const struct twr_wire_leave *leave);

#endif /* TWR_ENGINE_INTERNAL_H */
