// SPDX-License-Identifier: MIT
/* Fails each allocation and each copy of each set-up call in turn. Needs a kernel that can. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cases.h"
#include "message.h"

/* Runs @step with its @nth chance to fail taken. Returns whether it had so many. */
static bool run_failing(struct rig *rig, rig_step *step, unsigned int nth, int *error)
{
	int fd = open("/proc/thread-self/fail-nth", O_RDWR);
	char text[16] = "";
	int length = snprintf(text, sizeof(text), "%u", nth);
	bool reached;

	require(fd >= 0 && write(fd, text, length) == length, "the kernel can inject failures");
	*error = step(rig);
	/* Reading it makes a copy of its own, which may be the one to fail. */
	reached = pread(fd, text, sizeof(text), 0) > 0 && *text == '0';
	while (write(fd, "0", 1) != 1)
		reached = false;
	close(fd);
	return reached;
}

/* A failed copy of the answer leaves an object whose handle is lost, so each try has a new rig. */
static bool try_step(const struct rig *like, unsigned int step, unsigned int nth,
		     unsigned int *refusals)
{
	for (;;) {
		struct rig rig = rig_map(like->peer, like->lane);
		int error = 0;
		bool reached;

		for (unsigned int i = 0; i < step && !error; i++)
			error = rig_steps[i](&rig);
		if (error) {
			require(error == -ETIMEDOUT || error == -EPIPE,
				"a failure leaves no trace");
			rig_drop(&rig);
			continue;
		}
		reached = run_failing(&rig, step < RIG_STEPS ? rig_steps[step] : rig_dismantle, nth,
				      &error);
		require(!error || reached || error == -ETIMEDOUT || error == -EPIPE,
			"a call with no failure succeeds");
		*refusals += reached && error;
		rig_drop(&rig);
		return reached;
	}
}

static struct message command;

/* The module does all its work within the send. An answer that it could not make never comes. */
static int send_command(struct rig *rig)
{
	struct message answer;

	if (send(rig->fd, &command, command.head.nlmsg_len, 0) < 0 ||
	    recv(rig->fd, &answer, sizeof(answer), MSG_DONTWAIT) < 0)
		return -errno;
	return answer.head.nlmsg_type == NLMSG_ERROR ? *(int *)NLMSG_DATA(&answer.head) : 0;
}

static void compose(uint16_t family, uint8_t which)
{
	static const uint8_t zeros[16];

	command = message_begin(family, which);
	command.head.nlmsg_flags |= which == TWR_CMD_PEER_GET ? NLM_F_DUMP : NLM_F_ACK;
	if (which == TWR_CMD_PEER_GET || which == TWR_CMD_STATS_GET)
		return;
	message_add(&command, TWR_ATTR_PEER_ID, &(uint64_t){ 1 }, 8);
	message_add(&command, TWR_ATTR_PEER_NAME, "other", sizeof("other"));
	message_add(&command, TWR_ATTR_RAIL_ID, zeros, 1);
	message_add(&command, TWR_ATTR_DEVICE, "rocep1s0f0", sizeof("rocep1s0f0"));
	message_add(&command, TWR_ATTR_GID_INDEX, zeros, 2);
	message_add(&command, TWR_ATTR_REMOTE_GID, zeros, 16);
	message_add(&command, TWR_ATTR_REMOTE_MAC, zeros, 6);
	message_add(&command, TWR_ATTR_MTU, &(uint32_t){ 1024 }, 4);
}

static void fail_netlink(void)
{
	static const uint8_t commands[] = { TWR_CMD_PEER_SET, TWR_CMD_RAIL_SET, TWR_CMD_PEER_GET,
					    TWR_CMD_STATS_GET };
	uint16_t family = find_family();

	for (size_t i = 0; i < sizeof(commands); i++) {
		unsigned int nth = 0, refusals = 0;
		bool reached;
		int error;

		compose(family, commands[i]);
		do {
			struct rig rig = { .fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_GENERIC) };

			reached = run_failing(&rig, send_command, ++nth, &error);
			refusals += error != 0;
			close(rig.fd);
		} while (reached);
		printf("command %u: %u failures injected, %u refusals\n", commands[i], nth - 1,
		       refusals);
		require(refusals && !error, "a command fails with its allocations, and only then");
	}
	compose(family, TWR_CMD_PEER_DEL);
	require(!message_exchange(&command), "the peer was installed");
}

bool fail_each_allocation(struct rig *rig, unsigned int *seed)
{
	(void)seed;
	for (unsigned int step = 0; step <= RIG_STEPS; step++) {
		unsigned int nth = 1, refusals = 0;

		while (try_step(rig, step, nth, &refusals))
			nth++;
		printf("step %u: %u failures injected, %u refusals\n", step, nth - 1, refusals);
		require(refusals, "an injected failure is reported");
	}
	fail_netlink();
	return true;
}
