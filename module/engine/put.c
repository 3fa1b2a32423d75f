// SPDX-License-Identifier: GPL-2.0 OR MIT
/* One put: check its request, then post its data and its signal. */
#include "internal.h"
#include "stripe.h"

static const struct twr_eng_import *find_import(const struct twr_eng_channel *channel, u16 slot)
{
	const struct twr_eng_import *import = &channel->imports[slot & (TWR_ENG_SLOTS - 1)];

	return import->length && slot < TWR_ENG_SLOTS ? import : NULL;
}

static bool stripes(const struct twr_eng_channel *channel, u64 length)
{
	return length >= TWR_STRIPE_MIN && channel->first != channel->last;
}

static enum twr_fault resolve_signal(struct twr_eng_transfer *transfer,
				     const struct twr_eng_channel *channel,
				     const struct twr_request *request)
{
	const struct twr_eng_import *import = find_import(channel, request->signal_slot);

	if (unlikely(!import))
		return TWR_FAULT_SIGNAL_SLOT;
	transfer->signal = import->address + request->signal_offset;
	if (unlikely(!twr_within(request->signal_offset, sizeof(struct twr_signal),
				 import->length) ||
		     (transfer->signal & (sizeof(struct twr_signal) - 1))))
		return TWR_FAULT_SIGNAL_RANGE;
	memcpy(transfer->signal_rkey, import->rkey, sizeof(import->rkey));
	transfer->put->signal_slot = request->signal_slot;
	return TWR_FAULT_NONE;
}

/* On success the put holds its source. */
static enum twr_fault resolve_data(struct twr_eng_transfer *transfer,
				   const struct twr_eng_channel *channel,
				   const struct twr_request *request)
{
	const struct twr_eng_import *import = find_import(channel, request->dst_slot);
	struct twr_eng_region *source;

	source = twr_region_lookup(channel->ring->domain, request->src_region);
	if (unlikely(!source))
		return TWR_FAULT_SRC_REGION;
	if (unlikely(!twr_within(request->src_offset, request->length, source->length)))
		return source->length ? TWR_FAULT_SRC_RANGE : TWR_FAULT_REGION_CHANGED;
	if (unlikely(!import))
		return TWR_FAULT_DST_SLOT;
	if (unlikely(!twr_within(request->dst_offset, request->length, import->length)))
		return TWR_FAULT_DST_RANGE;

	transfer->src = source->address + request->src_offset;
	transfer->dst = import->address + request->dst_offset;
	memcpy(transfer->dst_rkey, import->rkey, sizeof(import->rkey));
	transfer->put->dst_slot = request->dst_slot;
	transfer->put->source = source;
	source->users++;
	return TWR_FAULT_NONE;
}

/*
 * With no fault and no transfer->channel, there is nothing to post: the request is finished,
 * unless the queue is awaiting. With TWR_FAULT_ABORTED, transfer->value is the reason.
 */
enum twr_fault twr_eng_transfer_start(struct twr_eng_queue *queue, struct twr_eng_put *put,
				      const struct twr_request *shared)
{
	const struct twr_request copy = twr_request_copy(shared), *request = &copy;
	struct twr_eng_transfer *transfer = &queue->transfer;
	struct twr_eng_channel *channel;
	enum twr_fault fault;

	transfer->value = request->signal_value;
	if (unlikely(request->op != TWR_OP_PUT || request->flags || request->reserved))
		return twr_eng_start_other(queue, shared);
	channel = twr_channel_lookup(queue->ring->domain, request->channel);
	if (unlikely(!channel || channel->ring != queue->ring))
		return TWR_FAULT_CHANNEL;
	if (unlikely(channel->state != TWR_CHANNEL_OPEN))
		return twr_channel_ended(channel) ? TWR_FAULT_NONE : TWR_FAULT_CHANNEL;

	transfer->put = put;
	fault = resolve_signal(transfer, channel, request);
	if (likely(!fault && request->length))
		fault = resolve_data(transfer, channel, request);
	if (unlikely(fault))
		return fault;
	transfer->left = request->length;
	transfer->striped = stripes(channel, request->length);
	transfer->channel = channel;
	return TWR_FAULT_NONE;
}

/*
 * Posts the next @bytes on @rail, and with them, if @signal, the signal. The signal is a write
 * of its own behind the data on the same queue pair, since nothing else orders the two. A striped
 * put sets this rail's word, any other put both.
 */
static __always_inline void post_part(struct twr_eng_transfer *transfer, struct twr_eng_rail *rail,
				      u32 side, bool striped, u32 bytes, bool signal)
{
	const u64 words[TWR_CHANNEL_RAILS] = { transfer->value, transfer->value };
	struct twr_eng_put *put = transfer->put;
	struct twr_eng_channel *channel;
	struct twr_eng_record *record;
	struct twr_wr chain[TWR_ENG_CHAIN];
	u32 count = 0;

	if (bytes)
		chain[count++] = twr_wr_data(transfer->src, put->source->keys[rail->half].lkey,
					     bytes, transfer->dst, transfer->dst_rkey[side]);
	if (signal)
		chain[count++] = twr_wr_signal(words, !striped, side, transfer->signal,
					       transfer->signal_rkey[side]);
	twr_rail_send(rail, chain, count);

	/* The chain is on its way, so none of this delays it. */
	channel = rail->channel;
	record = twr_log_at(channel, 0);
	channel->log_tail++;
	if (unlikely(twr_log_at(channel, TWR_LOG_HISTORY)->put))
		channel->blocked |= TWR_BLOCKED_LOG;
	*record = (struct twr_eng_record){
		.put = put,
		.src = transfer->src,
		.dst = transfer->dst,
		.signal = transfer->signal,
		.value = transfer->value,
		.bytes = bytes,
		.side = side,
		.words = signal ? (striped ? 1U << side : TWR_WORDS) : 0,
		.missing = TWR_WORDS | TWR_DATA,
	};
	twr_rail_track(rail, (struct twr_eng_part){ record, bytes, count, .urgent = 1 });

	put->parts++;
	transfer->src += bytes;
	transfer->dst += bytes;
	transfer->left -= bytes;
	rail->tx_bytes += bytes;
	rail->counters->tx_bytes += bytes;
	rail->counters->tx_puts += signal;
}

/* A rail with nothing in flight may always send, so a stalled channel starves no other. */
static bool within_window(const struct twr_eng_rail *rail, u32 bytes)
{
	const struct twr_eng *engine = rail->channel->engine;
	u64 share = rail->bytes_in_flight + bytes;

	return !rail->bytes_in_flight ||
	       share * engine->senders[rail->half] <=
		       TWR_WINDOW + TWR_SMALL_PUT / 4 + engine->extra_window;
}

/* Posts the next slice of the queue's transfer. */
enum twr_progress twr_eng_transfer_post(struct twr_eng_queue *queue)
{
	struct twr_eng_transfer *transfer = &queue->transfer;
	struct twr_eng_rail *first = transfer->channel->first, *last = transfer->channel->last;
	u32 length = twr_slice_length(transfer->dst, transfer->left);
	bool final = length == transfer->left;

	if (unlikely(transfer->channel->blocked))
		return TWR_BLOCKED;
	if (length > TWR_SMALL_PUT) {
		u32 share = length >> transfer->striped;

		if (!within_window(first, share) || !within_window(last, share))
			return TWR_NO_ROOM;
	}

	if (transfer->striped) {
		u32 share = twr_stripe_length(transfer->dst, length);

		if (!twr_rail_has_room(first) || !twr_rail_has_room(last))
			return TWR_NO_ROOM;
		post_part(transfer, first, 0, true, share, final);
		post_part(transfer, last, 1, true, length - share, final);
	} else {
		/* Small puts share the load too. With two rails they are never sliced. */
		struct twr_eng_rail *rail = last->tx_bytes < first->tx_bytes ? last : first;

		if (unlikely(!twr_rail_has_room(rail)))
			return TWR_NO_ROOM;
		post_part(transfer, rail, rail->id & 1, false, length, final);
	}
	return final ? TWR_POSTED_ALL : TWR_POSTED_SOME;
}

void twr_eng_transfer_refit(struct twr_eng_transfer *transfer)
{
	const struct twr_eng_channel *channel = transfer->channel;
	const struct twr_eng_put *put = transfer->put;

	for (int side = 0; side < TWR_CHANNEL_RAILS; side++) {
		transfer->dst_rkey[side] = channel->imports[put->dst_slot].rkey[side];
		transfer->signal_rkey[side] = channel->imports[put->signal_slot].rkey[side];
	}
	transfer->striped = stripes(channel, transfer->left);
}
