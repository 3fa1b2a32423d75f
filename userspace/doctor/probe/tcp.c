// SPDX-License-Identifier: MIT
#include "tcp.h"

#include <errno.h>
#include <net/if_arp.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/format.h"
#include "base/wait.h"
#include "control/rpc.h"
#include "control/status.h"
#include "facts/net.h"

/* Above the ports that Linux hands out, so that no job's listener is disturbed. */
#define PORT 61086
#define KNOCKS 3
#define KNOCK_MS 100

struct door {
	struct twr_rail_facts *rail;
	const char *netdev;
	struct sockaddr_in address;
};

struct street {
	unsigned int count;
	struct door doors[TWR_FACT_RAILS];
	struct pollfd knocks[KNOCKS * TWR_FACT_RAILS]; /* knock k at door d is at k * count + d */
};

static bool is_on_link(const struct twr_facts *facts, const char *netdev, struct in_addr far)
{
	struct twr_prefix wanted = { .family = AF_INET, .length = 32 }, own;

	memcpy(wanted.bytes, &far, sizeof(far));
	twr_for_each_facts(address, facts->addresses) {
		if (!strcmp(address->interface.text, netdev) &&
		    twr_prefix_parse(&own, address->address.text) &&
		    twr_prefix_overlap(&own, &wanted))
			return far.s_addr && memcmp(own.bytes, wanted.bytes, sizeof(far)) != 0;
	}
	return false;
}

static void settle(struct door *door, int error)
{
	if (!error || error == ECONNREFUSED)
		door->rail->tcp = twr_number(TWR_CROSSING_OPEN);
	else if (error == EHOSTUNREACH || error == EACCES || error == EPERM)
		door->rail->tcp = twr_number(TWR_CROSSING_REJECTED);
}

static int knock(struct door *door)
{
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -1;
	setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, door->netdev, strlen(door->netdev));
	errno = 0;
	if (connect(fd, (struct sockaddr *)&door->address, sizeof(door->address)) &&
	    errno == EINPROGRESS)
		return fd;
	settle(door, errno);
	close(fd);
	return -1;
}

static bool all_answered(const struct street *street)
{
	for (unsigned int i = 0; i < street->count; i++) {
		if (!twr_known(street->doors[i].rail->tcp))
			return false;
	}
	return true;
}

static void listen_for(struct street *street, int ms)
{
	uint64_t deadline = twr_deadline_after(ms);
	unsigned int count = KNOCKS * street->count;

	while (!all_answered(street) &&
	       poll(street->knocks, count, twr_deadline_left(deadline)) > 0) {
		for (unsigned int i = 0; i < count; i++) {
			socklen_t size = sizeof(int);
			int error = 0;

			if (!street->knocks[i].revents)
				continue;
			getsockopt(street->knocks[i].fd, SOL_SOCKET, SO_ERROR, &error, &size);
			settle(&street->doors[i % street->count], error);
			close(street->knocks[i].fd);
			street->knocks[i].fd = -1;
		}
	}
}

static bool knows_its_mac(const struct door *door, int fd)
{
	struct arpreq entry = { 0 };

	memcpy(&entry.arp_pa, &door->address, sizeof(door->address));
	twr_print(entry.arp_dev, "%s", door->netdev);
	return !ioctl(fd, SIOCGARP, &entry) && entry.arp_flags & ATF_COM;
}

/* Time alone proves nothing of a busy host. One that answers what was sent later has had its turn. */
static void judge_silence(struct street *street, unsigned int index)
{
	const struct twr_errand nothing = { .kind = TWR_ERRAND_NOTHING };
	struct door *door = &street->doors[index];
	int fd;

	if (twr_known(door->rail->tcp) || !knows_its_mac(door, street->knocks[index].fd))
		return;
	fd = twr_errand_start(door->rail->peer.text, &nothing);
	if (fd < 0 || twr_errand_finish(fd, NULL))
		return;
	listen_for(street, 0);
	if (!twr_known(door->rail->tcp))
		door->rail->tcp = twr_number(TWR_CROSSING_DROPPED);
}

void twr_try_tcp(struct twr_facts *facts, const struct in_addr far[TWR_FACT_RAILS])
{
	static struct street street;

	street.count = 0;
	twr_for_each_facts(rail, facts->rails) {
		const struct twr_half_facts *half = twr_facts_half(facts, rail->local.text);
		struct in_addr address = far[rail - facts->rails.at];

		rail->tcp = twr_no_number(TWR_GAP_UNSUPPORTED);
		if (!half || strcmp(rail->state.text, TWR_RAIL_UP) != 0 ||
		    !is_on_link(facts, half->netdev.text, address))
			continue;
		rail->tcp = twr_no_number(TWR_GAP_LATE);
		street.doors[street.count++] = (struct door){
			rail,
			half->netdev.text,
			{ .sin_family = AF_INET, .sin_port = htons(PORT), .sin_addr = address },
		};
	}
	for (unsigned int i = 0; i < KNOCKS * street.count; i++)
		street.knocks[i] = (struct pollfd){ .fd = -1, .events = POLLOUT };
	for (unsigned int round = 0; round < KNOCKS; round++) {
		for (unsigned int i = 0; i < street.count; i++) {
			if (!twr_known(street.doors[i].rail->tcp))
				street.knocks[round * street.count + i].fd =
					knock(&street.doors[i]);
		}
		listen_for(&street, KNOCK_MS);
	}
	/* Behind a job's data a knock may wait longer than a frame on the other half does. */
	for (unsigned int i = 0; i < street.count && !twr_facts_show_a_job(facts); i++)
		judge_silence(&street, i);
	for (unsigned int i = 0; i < KNOCKS * street.count; i++) {
		if (street.knocks[i].fd >= 0)
			close(street.knocks[i].fd);
	}
}
