// SPDX-License-Identifier: MIT
#include "rig.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define WAIT_MS 3000
#define FLUSH_MS 30000
/* The mirror soon gives up on an end that has gone with its NIC. */
#define HEAL_MS 5000

uint64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000ULL + now.tv_nsec / 1000000;
}

void nap_us(unsigned int us)
{
	nanosleep(&(struct timespec){ us / 1000000, us % 1000000 * 1000L }, NULL);
}

void require(bool holds, const char *what)
{
	if (holds)
		return;
	printf("not so: %s (%m)\n", what);
	exit(1);
}

static uint8_t *map(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(memory != MAP_FAILED, "memory can be mapped");
	return memory;
}

struct rig rig_map(const char *peer, unsigned int lane)
{
	struct rig rig = { .fd = -1, .peer = peer, .lane = lane, .ring = map(RIG_RING_SIZE) };

	rig.memory = map(RIG_SIZE + 2 * RIG_GUARD) + RIG_GUARD;
	memset(rig.memory + RIG_OUTBOX, 0x5a, RIG_SIZE - RIG_OUTBOX);
	return rig;
}

int rig_call(const struct rig *rig, unsigned long number, void *arg)
{
	return ioctl(rig->fd, number, arg) ? -errno : 0;
}

static int open_device(struct rig *rig)
{
	rig->fd = open(TWR_DEVICE_PATH, O_RDWR | O_CLOEXEC);
	return rig->fd < 0 ? -errno : 0;
}

static int greet(struct rig *rig)
{
	return rig_call(rig, TWR_IOC_HELLO, &(struct twr_ioc_hello){ .version = TWR_ABI_VERSION });
}

static int add_region(struct rig *rig)
{
	struct twr_ioc_region arg = { .address = (uintptr_t)rig->memory,
				      .length = RIG_SIZE,
				      .flags = TWR_REGION_REMOTE };
	int error = rig_call(rig, TWR_IOC_REGION_ADD, &arg);

	rig->region = arg.handle;
	return error;
}

static int add_ring(struct rig *rig)
{
	struct twr_ioc_ring arg = { .address = (uintptr_t)rig->ring,
				    .length = RIG_RING_SIZE,
				    .doorbells = RIG_DOORBELLS,
				    .depth = RIG_DEPTH };
	int error = rig_call(rig, TWR_IOC_RING_ADD, &arg);

	rig->ring_handle = arg.handle;
	rig->layout = arg.layout;
	return error;
}

static int open_channel(struct rig *rig)
{
	struct twr_ioc_open arg = { .ring = rig->ring_handle, .heal_ms = HEAL_MS };
	int error;

	snprintf(arg.peer, sizeof(arg.peer), "%s", rig->peer);
	snprintf((char *)arg.secret, sizeof(arg.secret), "lifetime %u", rig->lane);
	error = rig_call(rig, TWR_IOC_CHANNEL_OPEN, &arg);
	rig->channel = arg.handle;
	rig->status_index = arg.status_index;
	return error;
}

static int wait_for(struct rig *rig, enum twr_wait_for what)
{
	struct twr_ioc_wait arg = { .channel = rig->channel, .what = what, .timeout_ms = WAIT_MS };

	return rig_call(rig, TWR_IOC_CHANNEL_WAIT, &arg);
}

static int await_open(struct rig *rig)
{
	return wait_for(rig, TWR_WAIT_OPEN);
}

static int export_region(struct rig *rig)
{
	return rig_call(rig, TWR_IOC_CHANNEL_EXPORT,
			&(struct twr_ioc_export){ .channel = rig->channel, .region = rig->region });
}

static int await_import(struct rig *rig)
{
	return wait_for(rig, TWR_WAIT_IMPORTED);
}

rig_step *const rig_steps[RIG_STEPS] = {
	open_device,  greet,	  add_region,	 add_ring,
	open_channel, await_open, export_region, await_import,
};

int rig_connect(struct rig *rig)
{
	int error = 0;

	for (unsigned int step = 0; step < RIG_STEPS && !error; step++)
		error = rig_steps[step](rig);
	return error;
}

uint32_t *rig_word(const struct rig *rig, uint32_t offset, unsigned int index)
{
	return (uint32_t *)(rig->ring + offset) + index;
}

static uint32_t read_word(const struct rig *rig, uint32_t offset, unsigned int index)
{
	return __atomic_load_n(rig_word(rig, offset, index), __ATOMIC_ACQUIRE);
}

bool rig_has_ended(const struct rig *rig)
{
	return TWR_STATUS_ENDED(read_word(rig, rig->layout.status, rig->status_index));
}

struct twr_request rig_request(const struct rig *rig, uint64_t length)
{
	return (struct twr_request){ .op = TWR_OP_PUT,
				     .channel = rig->channel,
				     .src_region = rig->region,
				     .src_offset = RIG_OUTBOX,
				     .dst_offset = RIG_INBOX,
				     .length = length };
}

void rig_send(struct rig *rig, uint64_t length)
{
	struct twr_request *requests = (struct twr_request *)(rig->ring + rig->layout.requests);

	while (rig->rung - read_word(rig, rig->layout.done, 0) < RIG_DEPTH)
		requests[rig->rung++ % RIG_DEPTH] = rig_request(rig, length);
	__atomic_store_n(rig_word(rig, rig->layout.doorbells, 0), rig->rung, __ATOMIC_SEQ_CST);
	rig_call(rig, TWR_IOC_WAKE, NULL);
}

bool rig_flush(const struct rig *rig)
{
	uint64_t deadline = now_ms() + FLUSH_MS;

	while (read_word(rig, rig->layout.done, 0) != rig->rung) {
		require(now_ms() < deadline, "every put is done in the end");
		nap_us(1000);
	}
	return !rig_has_ended(rig);
}

int rig_dismantle(struct rig *rig)
{
	int error = rig_call(rig, TWR_IOC_CHANNEL_CLOSE,
			     &(struct twr_ioc_close){ .channel = rig->channel });

	if (!error)
		error = rig_call(rig, TWR_IOC_RING_REMOVE,
				 &(struct twr_ioc_handle){ .handle = rig->ring_handle });
	return error ? error :
		       rig_call(rig, TWR_IOC_REGION_REMOVE,
				&(struct twr_ioc_handle){ .handle = rig->region });
}

void rig_drop(struct rig *rig)
{
	static const uint8_t zeros[RIG_GUARD];

	close(rig->fd);
	require(!memcmp(rig->memory - RIG_GUARD, zeros, RIG_GUARD) &&
			!memcmp(rig->memory + RIG_SIZE, zeros, RIG_GUARD),
		"nothing is written beside a region");
	munmap(rig->memory - RIG_GUARD, RIG_SIZE + 2 * RIG_GUARD);
	munmap(rig->ring, RIG_RING_SIZE);
}
