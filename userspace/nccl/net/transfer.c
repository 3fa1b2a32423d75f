// SPDX-License-Identifier: MIT
/*
 * The data path. A mailbox entry is safe to reuse: receive n + 32 is posted only once receive n
 * has been tested, and by then the sender has read invitation n.
 */
#include "base/error.h"
#include "base/wait.h"
#include "net.h"

static __attribute__((cold)) int fail_ended(const struct twr_net_end *end)
{
	int error;

	/* Another thread may be giving the channel up. */
	pthread_mutex_lock(&end->domain->lock);
	error = twr_net_trunk_check(end->trunk);
	pthread_mutex_unlock(&end->domain->lock);
	return error;
}

static __attribute__((cold)) int fail_too_large(const struct twr_net_end *end, size_t sent,
						uint32_t room)
{
	return twr_fail(
		-EMSGSIZE,
		"a message of %zu bytes %s node %s met a receive of %u; the ranks' calls or NCCL settings differ",
		sent, end->sending ? "to" : "from", end->trunk->peer.name, room);
}

static bool has_ended(const struct twr_net_end *end)
{
	return unlikely(READ_ONCE(end->trunk->broken) ||
			TWR_STATUS_ENDED(READ_ONCE(*end->trunk->status)));
}

static bool has_failed(const struct twr_net_end *end)
{
	return unlikely(TWR_STATUS_STATE(READ_ONCE(*end->trunk->status)) == TWR_CHANNEL_FAILED);
}

/* The engine would refuse these too, but by failing the ring that other connections share. */
static int check_buffer(const struct twr_net_end *end, const void *data, size_t size,
			const struct twr_net_memory *memory, uint64_t *offset)
{
	*offset = 0;
	if (!size)
		return 0;
	if (unlikely(size > TWR_NET_MAX_BYTES))
		return twr_fail(-EINVAL, "a message has at most %lu bytes, not %zu",
				TWR_NET_MAX_BYTES, size);
	if (unlikely(!memory || memory->end != end))
		return twr_fail(-EINVAL, "a buffer is not registered on its connection");
	*offset = (uintptr_t)data - (uintptr_t)memory->address;
	if (unlikely(*offset > memory->length || size > memory->length - *offset))
		return twr_fail(-EINVAL, "a buffer of %zu bytes leaves its registered memory",
				size);
	return 0;
}

/* Whether message @number's put has reached @entry. If so, @size is the one that it gave. */
static bool has_arrived(const struct twr_net_entry *entry, uint32_t number, uint32_t *size)
{
	uint64_t value = READ_ONCE(entry->signal.word[0]);

	*size = (uint32_t)value;
	return value >> 32 == number && twr_signal_arrived(&entry->signal, value);
}

/* The same, and sets @error if it no longer can. */
static bool look_for(const struct twr_net_end *end, const struct twr_net_entry *entry,
		     uint32_t number, uint32_t *size, int *error)
{
	if (has_arrived(entry, number, size))
		return true;
	if (!has_ended(end))
		return false;
	twr_acquire_from_device(); /* the peer's last put landed before the end */
	if (has_arrived(entry, number, size))
		return true;
	*error = fail_ended(end);
	return false;
}

/* NCCL makes all its data calls from one thread, so only a greeting can find the doorbell in use. */
int twr_net_ring(struct twr_net_trunk *trunk, struct twr_request *put, uint32_t *rung)
{
	int error;

	put->op = TWR_OP_PUT;
	put->channel = trunk->channel_handle;
	put->signal_slot = TWR_NET_MAILBOX_SLOT;
	if (unlikely(__atomic_test_and_set(&trunk->ringing, __ATOMIC_ACQUIRE)))
		return -EAGAIN;
	error = twr_put(trunk->ring, trunk->doorbell_index, put, 1);
	*rung = READ_ONCE(*trunk->doorbell);
	__atomic_clear(&trunk->ringing, __ATOMIC_RELEASE);
	return error;
}

/* Where the entry of @end's next message is, in the mailbox at either side. */
static uint64_t next_entry_offset(const struct twr_net_end *end)
{
	return offsetof(struct twr_net_mailbox, entries) +
	       (end->index * TWR_NET_REQUESTS + end->messages % TWR_NET_REQUESTS) *
		       sizeof(struct twr_net_entry);
}

/* Rings @put as the next message's, with @size in its signal. A failed channel is for its test. */
static int post(struct twr_net_end *end, struct twr_request *put, uint32_t size,
		const struct twr_net_memory *memory, struct twr_net_request **result)
{
	struct twr_net_request *request = &end->requests[end->messages % TWR_NET_REQUESTS];
	uint32_t number = end->messages + 1;
	int error;

	put->signal_offset = next_entry_offset(end);
	put->signal_value = (uint64_t)number << 32 | size;
	error = twr_net_ring(end->trunk, put, &request->rung);
	if (unlikely(error) && !has_failed(end))
		return error == -EAGAIN ? 0 : error;

	request->number = number;
	request->size = size;
	WRITE_ONCE(request->memory, size ? memory : NULL);
	WRITE_ONCE(request->busy, true);
	WRITE_ONCE(end->messages, end->messages + 1);
	*result = request;
	return 0;
}

int twr_net_receive(struct twr_net_end *end, void *data, size_t size,
		    const struct twr_net_memory *memory, struct twr_net_request **request)
{
	unsigned int index = end->messages % TWR_NET_REQUESTS;
	uint64_t place = next_entry_offset(end) + offsetof(struct twr_net_entry, invitation);
	struct twr_request put = {
		.src_region = end->trunk->mailbox->handle,
		.src_offset = place,
		.dst_slot = TWR_NET_MAILBOX_SLOT,
		.dst_offset = place,
		.length = sizeof(struct twr_net_invitation),
	};
	uint64_t offset;
	int error = check_buffer(end, data, size, memory, &offset);

	if (unlikely(error))
		return error;
	if (has_ended(end))
		return fail_ended(end);
	if (end->requests[index].busy)
		return 0;
	end->entries[index].invitation =
		(struct twr_net_invitation){ .offset = offset, .slot = size ? memory->slot : 0 };
	return post(end, &put, size, memory, request);
}

/* Only the size goes, so that the receiver fails as well. */
static __attribute__((cold)) int refuse(struct twr_net_end *end, size_t size, uint32_t room)
{
	struct twr_net_request *request = NULL;
	int error = post(end, &(struct twr_request){ 0 }, size, NULL, &request);

	if (!request)
		return error;
	WRITE_ONCE(request->busy, false);
	return fail_too_large(end, size, room);
}

int twr_net_send(struct twr_net_end *end, const void *data, size_t size,
		 const struct twr_net_memory *memory, struct twr_net_request **request)
{
	unsigned int index = end->messages % TWR_NET_REQUESTS;
	const struct twr_net_entry *entry = &end->entries[index];
	struct twr_request put;
	uint64_t offset;
	uint32_t room;
	int error = check_buffer(end, data, size, memory, &offset);

	if (unlikely(error))
		return error;
	if (unlikely(READ_ONCE(end->trunk->broken)))
		return fail_ended(end);
	if (end->requests[index].busy || !look_for(end, entry, end->messages + 1, &room, &error))
		return error;
	if (unlikely(size > room))
		return refuse(end, size, room);
	put = (struct twr_request){
		.src_region = size ? memory->region : 0,
		.src_offset = offset,
		.dst_slot = entry->invitation.slot,
		.dst_offset = entry->invitation.offset,
		.length = size,
	};
	return post(end, &put, size, memory, request);
}

static int test_send(const struct twr_net_request *request, bool *done)
{
	const struct twr_net_end *end = request->end;

	*done = (int32_t)(READ_ONCE(*end->trunk->done) - request->rung) >= 0;
	/* Pairs with twr_release_to_ring(): a dropped put counts as done, after the status says so. */
	twr_acquire_from_device();
	if (unlikely(READ_ONCE(end->trunk->broken)) || has_failed(end))
		return fail_ended(end);
	return 0;
}

static int test_receive(const struct twr_net_request *request, bool *done, uint32_t *size)
{
	const struct twr_net_end *end = request->end;
	const struct twr_net_entry *entry = &end->entries[request - end->requests];
	int error = 0;

	*done = look_for(end, entry, request->number, size, &error);
	if (unlikely(*done && *size > request->size))
		return fail_too_large(end, *size, request->size);
	return error;
}

int twr_net_test(struct twr_net_request *request, bool *done, uint32_t *size)
{
	int error;

	*size = request->size;
	error = request->end->sending ? test_send(request, done) :
					test_receive(request, done, size);
	if (unlikely(error)) {
		*done = false;
	} else if (*done) {
		WRITE_ONCE(request->memory, NULL);
		WRITE_ONCE(request->busy, false);
	}
	return error;
}

bool twr_net_is_busy(const struct twr_net_end *end, const struct twr_net_memory *memory)
{
	for (unsigned int i = 0; i < TWR_NET_REQUESTS; i++) {
		const struct twr_net_request *request = &end->requests[i];

		if (memory ? READ_ONCE(request->memory) == memory : READ_ONCE(request->busy))
			return true;
	}
	return false;
}
