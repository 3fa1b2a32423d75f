// SPDX-License-Identifier: MIT
/* What a user may not reach, and what the module makes of calls and messages that are nonsense. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"
#include "message.h"

#define OTHER_USER 61001
#define USER_DOMAINS 1024

static void require_no_reach(const struct rig *theirs)
{
	static const uint8_t changes[] = { TWR_CMD_ATTACH,   TWR_CMD_CONTROL,  TWR_CMD_PEER_SET,
					   TWR_CMD_PEER_DEL, TWR_CMD_RAIL_SET, TWR_CMD_RAIL_DEL };
	struct rig own = rig_map(theirs->peer, theirs->lane), guess = *theirs;
	struct twr_ioc_open unproved = { .flags = TWR_OPEN_UNPROVED };

	require(!rig_steps[0](&own) && !rig_steps[1](&own), "another user has a domain");
	guess.fd = own.fd;
	require(rig_dismantle(&guess) == -EBADF && rig_steps[6](&guess) == -EBADF,
		"another's handles mean nothing");
	require(!rig_steps[2](&own) && !rig_steps[3](&own) && rig_steps[4](&own) == -EADDRINUSE,
		"a live channel's secret cannot be taken over");
	own.peer = "10.1.0.2";
	require(rig_steps[4](&own) == -EHOSTUNREACH, "only a peer can be named");
	require(rig_call(&own, TWR_IOC_CHANNEL_OPEN, &unproved) == -EPERM,
		"unproved rails are for the daemon");
	for (size_t i = 0; i < sizeof(changes); i++) {
		struct message message = message_begin(find_family(), changes[i]);

		require(message_exchange(&message) == -EPERM, "peers and rails are for the daemon");
	}
	rig_drop(&own);
}

static void require_limits(const struct rig *theirs)
{
	struct rig own = rig_map(theirs->peer, 0);
	int domains = 0;

	setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ RIG_SIZE / 2, RIG_SIZE / 2 });
	require(rig_connect(&own) == -EDQUOT, "the memlock limit holds");
	rig_drop(&own);
	while (!rig_steps[0](&own))
		domains++;
	require(errno == EMFILE && domains == USER_DOMAINS, "a user has so many domains");
}

/* Run as root, who has a channel that another user goes for, and then crowds. */
bool other_user(struct rig *rig, unsigned int *seed)
{
	int status;
	pid_t child;

	(void)seed;
	if (rig_connect(rig))
		return false;
	child = fork();
	if (!child) {
		struct stat device;

		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 4096, 4096 });
		require(!fstat(rig->fd, &device) && !setgid(device.st_gid) && !setuid(OTHER_USER),
			"it becomes another user");
		require_no_reach(rig);
		require_limits(rig);
		_exit(0);
	}
	while (!waitpid(child, &status, WNOHANG)) {
		rig_send(rig, 64);
		require(rig_flush(rig), "the first user's puts go on meanwhile");
	}
	require(!status, "the other user is refused");
	return true;
}

static uint32_t some_number(const struct rig *rig, unsigned int *seed)
{
	const uint32_t numbers[] = {
		1, 2, 8, 255, 4096, ~0U, rig->region, rig->ring_handle, rig->channel, rand_r(seed)
	};

	return numbers[rand_r(seed) % (sizeof(numbers) / sizeof(*numbers))];
}

bool nonsense_calls(struct rig *rig, unsigned int *seed)
{
	static const unsigned long calls[] = {
		TWR_IOC_HELLO,	       TWR_IOC_REGION_ADD,     TWR_IOC_REGION_REMOVE,
		TWR_IOC_RING_ADD,      TWR_IOC_RING_REMOVE,    TWR_IOC_CHANNEL_OPEN,
		TWR_IOC_CHANNEL_QUERY, TWR_IOC_CHANNEL_EXPORT, TWR_IOC_CHANNEL_DETOUR,
		TWR_IOC_CHANNEL_CLOSE,
	};
	static unsigned int accepted, runs;

	if (rig_connect(rig))
		return false;
	rig_send(rig, 20000);
	for (int round = 0; round < 2000; round++) {
		unsigned long call =
			calls[rand_r(seed) % (sizeof(calls) / sizeof(*calls) - (round < 1500))];
		uint32_t words[256] = { 0 };

		if (rand_r(seed) % 2)
			memcpy(words, &rig->memory, sizeof(rig->memory));
		for (int i = rand_r(seed) % 5; i >= 0; i--)
			words[rand_r(seed) % (rand_r(seed) % 4 ? 6 : 32)] = some_number(rig, seed);
		accepted += !rig_call(rig, call, rand_r(seed) % 50 ? words : NULL);
	}
	require(accepted > 10 * ++runs, "some calls get past the checks");
	return true;
}

/* Run as root. Its peers' ids are small, which the daemon's never are. */
bool nonsense_netlink(struct rig *rig, unsigned int *seed)
{
	static const uint8_t lengths[TWR_ATTR_MAX + 2] = {
		[TWR_ATTR_PEER_ID] = 8,	    [TWR_ATTR_PEER_NAME] = 4,  [TWR_ATTR_PAYLOAD] = 80,
		[TWR_ATTR_RAIL_ID] = 1,	    [TWR_ATTR_DEVICE] = 11,    [TWR_ATTR_GID_INDEX] = 2,
		[TWR_ATTR_REMOTE_GID] = 16, [TWR_ATTR_REMOTE_MAC] = 6, [TWR_ATTR_MTU] = 4,
	};
	uint16_t family = find_family();
	unsigned int accepted = 0;

	for (int round = 0; round < 1000; round++) {
		struct message message = message_begin(family, rand_r(seed) % (TWR_CMD_EVENT + 2));

		message.head.nlmsg_flags |= rand_r(seed) % 10 ? 0 : NLM_F_DUMP;
		for (size_t type = 0; type < sizeof(lengths); type++) {
			uint32_t value[256] = { type == TWR_ATTR_PEER_ID ? rand_r(seed) % 4U :
									   some_number(rig, seed) };

			if (type == TWR_ATTR_DEVICE)
				memcpy(value, "rocep1s0f0", lengths[type]);
			if (rand_r(seed) % 100 < (lengths[type] ? 90 : 1))
				message_add(&message, type, value,
					    rand_r(seed) % 30 ? lengths[type] : rand_r(seed) % 600);
		}
		accepted += !message_exchange(&message);
	}
	for (uint64_t id = 0; id < 4; id++) {
		struct message message = message_begin(family, TWR_CMD_PEER_DEL);

		message_add(&message, TWR_ATTR_PEER_ID, &id, sizeof(id));
		message_exchange(&message);
	}
	require(accepted > 10, "some messages get past the checks");
	return true;
}
