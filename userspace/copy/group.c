// SPDX-License-Identifier: MIT
#include "group.h"

#include <errno.h>
#include <poll.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/format.h"
#include "base/say.h"
#include "base/wait.h"

/* How often a frame is tried while every receiver seems well. */
#define TRIES 3
/* A message that has begun ends soon, unless ssh has lost its way. */
#define MESSAGE_MS 60000

#define for_each_in(node, set)                                                            \
	for (uint32_t left = (set), (node); left && ((node) = __builtin_ctz(left), true); \
	     left &= left - 1)

/* The library's interruption passes no context. */
static struct twr_copy_group *the_group;

/* On a terminal the line takes the place of the progress. */
static void quote(const struct twr_copy_group *group, uint32_t node, const char *text)
{
	if (isatty(STDERR_FILENO))
		fputs("\033[K", stderr);
	twr_say("%s: %s", group->nodes->of[node].name, text);
}

static void blame(struct twr_copy_group *group, uint32_t node, const char *text)
{
	quote(group, node, text);
	if (!group->errors[node])
		group->errors[node] = twr_must(strdup(text));
}

/* A receiver that is still there ends when its input does. */
static void drop(struct twr_copy_group *group, uint32_t node)
{
	__atomic_store_n(&group->alive, group->alive & ~(1U << node), __ATOMIC_RELAXED);
	group->joined &= group->alive;
	twr_release_fd(&group->nodes->of[node].remote.to);
}

static void hear(struct twr_copy_group *group, uint32_t node)
{
	static uint8_t buffer[TWR_AGENT_MESSAGE_MAX];
	struct twr_remote *remote = &group->nodes->of[node].remote;
	struct twr_unpacker in;
	char text[PATH_MAX] = "";
	enum twr_copy_news news;

	if (!twr_message_receive(remote->from, buffer, &in, twr_deadline_after(MESSAGE_MS))) {
		twr_remote_close(remote);
		blame(group, node,
		      TWR_TEXT("its receiver was killed, or ssh lost the connection%s%s",
			       *remote->said ? ": " : "", remote->said));
		drop(group, node);
		return;
	}
	news = twr_unpack(&in, 1);
	if (news != TWR_COPY_WANTS)
		twr_unpack_into(&in, text);
	switch (news) {
	case TWR_COPY_LEFT:
		group->joined &= ~(1U << node);
		if (!*group->cause)
			twr_print(group->cause, "%s", text);
		break;
	case TWR_COPY_WANTS:
		if (!(group->answered & 1U << node))
			twr_source_want(group->source, 1U << node, in);
		break;
	case TWR_COPY_ANSWERED:
		group->answered |= 1U << node;
		break;
	case TWR_COPY_PRINTED:
		quote(group, node, text);
		break;
	case TWR_COPY_FAILED:
		blame(group, node, text);
		break;
	case TWR_COPY_DONE:
		drop(group, node);
		break;
	}
}

bool twr_copy_group_listen(struct twr_copy_group *group, int fd, int ms)
{
	struct pollfd fds[2 * TWR_MAX_RANKS];
	size_t count = group->nodes->count;
	bool heard;

	do {
		for (size_t node = 0; node < count; node++) {
			const struct twr_remote *remote = &group->nodes->of[node].remote;
			bool alive = group->alive >> node & 1;

			fds[node] = (struct pollfd){ alive ? remote->from : -1, POLLIN, 0 };
			fds[count + node] =
				(struct pollfd){ alive ? remote->errors : -1, POLLIN, 0 };
		}
		fds->fd = fd; /* in this node's own place */
		poll(fds, 2 * count, ms);
		ms = 0;
		heard = false;
		for_each_in(node, group->alive) {
			if (fds[count + node].revents)
				twr_remote_listen(&group->nodes->of[node].remote);
			if (fds[node].revents)
				hear(group, node);
			heard |= fds[node].revents;
		}
	} while (heard);
	return fds->revents;
}

/* A receiver that cannot be told has gone, which listening finds out. */
static void tell(struct twr_copy_group *group, uint32_t node, const struct twr_packer *message)
{
	twr_message_send(group->nodes->of[node].remote.to, message, twr_deadline_after(MESSAGE_MS));
}

void twr_copy_group_open(struct twr_copy_group *group, const struct twr_packer *task)
{
	the_group = group;
	group->alive = (1U << group->nodes->count) - 2;
	group->spare = twr_frame_room();
	for_each_in(node, group->alive)
		tell(group, node, task);
}

static int has_lost_member(void)
{
	twr_copy_group_listen(the_group, -1, 0);
	return the_group->joined != the_group->members;
}

static int gather(struct twr_copy_group *group, uint32_t members)
{
	struct twr_copy_order order = { .ranks = 1 + __builtin_popcount(members) };
	uint8_t secret[sizeof(order.secret) / 2];
	int error;

	randombytes_buf(secret, sizeof(secret));
	sodium_bin2hex(order.secret, sizeof(order.secret), secret, sizeof(secret));
	group->members = group->joined = members;
	for_each_in(node, members) {
		order.rank++;
		tell(group, node, twr_pack_fields(&TWR_PACKER(64), twr_copy_order_format, &order));
	}
	order.rank = 0;
	error = twr_frame_join(&group->comm, &order, has_lost_member);
	if (!group->comm)
		twr_die("%s", twr_last_error());
	return error;
}

/* Afterwards each receiver has either said that it has left, or is known to be gone. */
static void disband(struct twr_copy_group *group)
{
	twr_comm_destroy(group->comm);
	group->comm = NULL;
	for_each_in(node, group->joined)
		tell(group, node, &TWR_PACKER(1));
	while (group->joined)
		twr_copy_group_listen(group, -1, -1);
}

/* Every process is well, so a path has failed. Those that cannot be reached alone are dropped. */
static void drop_unreachable(struct twr_copy_group *group, bool all)
{
	for_each_in(node, group->alive) {
		bool lost = all || (group->alive & 1U << node && gather(group, 1U << node));

		disband(group);
		if (!lost || !(group->alive & 1U << node))
			continue;
		blame(group, node, TWR_TEXT("cannot be reached over the rails: %s", group->cause));
		drop(group, node);
	}
}

bool twr_copy_group_send(struct twr_copy_group *group, struct twr_copy_frame *frame)
{
	unsigned int tries = 0;

	frame->number = group->frames++;
	while (group->alive) {
		int error = group->comm ? 0 : gather(group, group->alive);

		group->sent += error ? 0 : frame->length;
		/* A broadcast may end here before all have the frame. The barrier does not. */
		error = error							      ?:
				twr_frame_broadcast(group->comm, frame, group->spare) ?:
				twr_barrier(group->comm, TWR_HOST);
		if (!error)
			return true;
		if (error != -EINTR)
			twr_print(group->cause, "%s", twr_last_error());
		disband(group);
		if (group->alive == group->members)
			drop_unreachable(group, ++tries == TRIES);
		*group->cause = '\0';
	}
	return false;
}

void twr_copy_group_close(struct twr_copy_group *group)
{
	twr_comm_destroy(group->comm);
	while (group->alive)
		twr_copy_group_listen(group, -1, -1);
}
