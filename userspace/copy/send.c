// SPDX-License-Identifier: MIT
/* The sender. Workers read into frames, while the first thread broadcasts them. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/say.h"
#include "base/wait.h"
#include "copy.h"

#define PROGRESS_MS 200
/* A stream that pauses for this long is sent as far as it has come. */
#define PAUSE_MS 100

static bool read_stream(struct twr_copy_frame *frame)
{
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };

	*frame = (struct twr_copy_frame){ .kind = TWR_FRAME_STREAM, .bytes = frame->bytes };
	while (frame->length < TWR_FRAME_DATA && poll(&input, 1, frame->length ? PAUSE_MS : -1)) {
		ssize_t count = read(input.fd, frame->bytes + frame->length,
				     TWR_FRAME_DATA - frame->length);

		/* The receivers stop their commands, which must not take this for the end. */
		if (count < 0 && errno != EINTR && errno != EAGAIN)
			twr_die("cannot read the stream: %s", strerror(errno));
		if (!count)
			break;
		frame->length += MAX(count, 0);
	}
	frame->covers = frame->length;
	return frame->length;
}

/* A worker ends by queuing NULL. */
static void *read_frames(void *context)
{
	struct twr_copy *copy = context;
	bool more;

	do {
		struct twr_copy_frame *frame = twr_pool_get(copy->pool.empty);
		uint32_t receivers = __atomic_load_n(&copy->group.alive, __ATOMIC_RELAXED);

		more = copy->source.root ? twr_source_read(&copy->source, receivers, frame) :
					   read_stream(frame);
		twr_pool_put(more ? copy->pool.full : copy->pool.empty, frame);
	} while (more);
	twr_pool_put(copy->pool.full, NULL);
	return NULL;
}

static void begin(struct twr_copy *copy, struct twr_nodes *nodes, bool stream, char *const *words)
{
	twr_auto_free uint8_t *room = twr_zalloc(TWR_AGENT_MESSAGE_MAX, 1);
	struct twr_packer task = { .data = room, .size = TWR_AGENT_MESSAGE_MAX };

	twr_pack(&task, stream, 1);
	for (; *words; words++)
		twr_pack_text(&task, *words);
	if (task.full)
		twr_die("the command is too long");
	copy->group.nodes = nodes;
	copy->group.source = &copy->source;
	twr_copy_group_open(&copy->group, &task);
	twr_pool_fill(&copy->pool, stream);
}

static void send_data(struct twr_copy *copy)
{
	struct twr_copy_frame end = { .kind = TWR_FRAME_END, .bytes = copy->group.spare };
	struct twr_frame_pool *pool = &copy->pool;

	copy->started_ns = twr_monotonic_ns();
	twr_pool_start(pool, read_frames, copy);
	for (unsigned int working = pool->workers; working && copy->group.alive;) {
		struct twr_copy_frame *frame;

		copy->progress(copy);
		if (!twr_copy_group_listen(&copy->group, *pool->full, PROGRESS_MS))
			continue;
		frame = twr_pool_get(pool->full);
		if (!frame) {
			working--;
		} else if (twr_copy_group_send(&copy->group, frame)) {
			copy->done += frame->covers;
			twr_pool_put(pool->empty, frame);
		}
	}
	twr_copy_group_send(&copy->group, &end);
	twr_copy_group_close(&copy->group);
}

void twr_copy_files(struct twr_copy *copy, struct twr_nodes *nodes, const char *folder)
{
	struct twr_copy_group *group = &copy->group;
	bool more;

	begin(copy, nodes, false, (char *[]){ (char *)folder, NULL });
	/* No worker has a frame yet. */
	do
		more = twr_source_list(&copy->source, copy->pool.frames);
	while (twr_copy_group_send(group, copy->pool.frames) && more);
	while (group->alive & ~group->answered)
		twr_copy_group_listen(group, -1, -1);
	send_data(copy);
}

void twr_copy_stream(struct twr_copy *copy, struct twr_nodes *nodes, char *const *command)
{
	begin(copy, nodes, true, command);
	send_data(copy);
}
