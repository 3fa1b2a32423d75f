// SPDX-License-Identifier: MIT
#include "frame.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/say.h"
#include "base/thread.h"
#include "base/wait.h"
#include "collective/core/comm.h"
#include "disk.h"

/* Every rank is running by then, so only one that has no path takes this long. */
#define JOIN_MS 20000
#define HEAD_SIZE 32

static const struct twr_pack_field head_format[] = {
	TWR_FIELD(twr_copy_frame, number, TWR_AS_U64),
	TWR_FIELD(twr_copy_frame, kind, TWR_AS_U8, .below = TWR_FRAME_END + 1),
	TWR_FIELD(twr_copy_frame, data, TWR_AS_U32, .below = TWR_FRAME_DATA + 1),
	TWR_FIELD(twr_copy_frame, length, TWR_AS_U32, .below = TWR_FRAME_SIZE + 1),
	TWR_FIELD(twr_copy_frame, hash, TWR_AS_U64),
	{ 0 },
};

int twr_frame_join(struct twr_comm **comm, const struct twr_copy_order *order,
		   int (*interrupted)(void))
{
	struct twr_comm_options options = { .size = sizeof(options),
					    .flags = TWR_COMM_HOST_ONLY,
					    .interrupted = interrupted };
	int error = twr_comm_prepare(comm, (int)order->rank, (int)order->ranks, &options);

	if (error)
		return error;
	twr_interruptible(interrupted);
	error = twr_unless_interrupted(twr_comm_join(*comm, "copy", order->secret, JOIN_MS));
	twr_interruptible(NULL);
	return error;
}

static uint64_t hash_of(const struct twr_copy_frame *frame)
{
	return XXH3_64bits_withSeed(frame->bytes + frame->data, frame->length - frame->data,
				    frame->number << 8 | frame->kind);
}

int twr_frame_broadcast(struct twr_comm *comm, struct twr_copy_frame *frame, uint8_t *spare)
{
	struct twr_packer head = TWR_PACKER(HEAD_SIZE);
	struct twr_unpacker in = twr_view(head.data, head.size);
	int error;

	if (spare) {
		frame->hash = hash_of(frame);
		twr_pack_fields(&head, head_format, frame);
	}
	error = twr_broadcast(comm, head.data, head.data, head.size, TWR_U8, 0, TWR_HOST);
	if (error)
		return error;
	if (!twr_unpack_fields(&in, head_format, frame) || frame->data > frame->length)
		return twr_fail(-EBADMSG, "a frame's head was damaged on the way");
	error = twr_broadcast(comm, frame->bytes, spare ?: frame->bytes, frame->length, TWR_U8, 0,
			      TWR_HOST);
	if (!error && !spare && frame->hash != hash_of(frame))
		return twr_fail(-EBADMSG, "a frame was damaged on the way");
	return error;
}

uint8_t *twr_frame_room(void)
{
	return twr_must(aligned_alloc(TWR_DISK_ALIGN, roundup(TWR_FRAME_SIZE, TWR_DISK_ALIGN)));
}

void twr_pool_put(const int queue[2], struct twr_copy_frame *frame)
{
	void *pointer = frame;

	if (write(queue[1], &pointer, sizeof(pointer)) < 0)
		twr_die("cannot queue a frame: %s", strerror(errno));
}

struct twr_copy_frame *twr_pool_get(const int queue[2])
{
	void *pointer;

	return read(queue[0], &pointer, sizeof(pointer)) > 0 ? pointer : NULL;
}

void twr_pool_fill(struct twr_frame_pool *pool, bool in_order)
{
	cpu_set_t cores = { 0 };

	if (pipe2(pool->empty, O_CLOEXEC) || pipe2(pool->full, O_CLOEXEC))
		twr_die("cannot make a pipe: %s", strerror(errno));
	sched_getaffinity(0, sizeof(cores), &cores);
	pool->workers = in_order ? 1 : MIN(MAX(CPU_COUNT(&cores), 1), TWR_COPY_WORKERS);
	twr_for_each(frame, pool->frames, pool->workers + 2) {
		frame->bytes = twr_frame_room();
		twr_pool_put(pool->empty, frame);
	}
}

void twr_pool_start(struct twr_frame_pool *pool, void *(*work)(void *), void *context)
{
	twr_for_each(thread, pool->threads, pool->workers) {
		int error = twr_thread_start(thread, "twinrail-copy", work, context);

		if (error)
			twr_die("cannot start a thread: %s", strerror(-error));
	}
}
