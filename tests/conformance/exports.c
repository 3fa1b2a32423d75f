// SPDX-License-Identifier: MIT
/* A peer reaches a region while it is exported, and what is in use cannot be removed. */
#include <stdio.h>
#include <stdlib.h>

#include "cases.h"

#define SLOT 255

/* Each end fills the whole of what the other has in SLOT. */
static void fill_slot(struct end *end, const unsigned char *bytes, size_t length, uint64_t value)
{
	struct twr_request request = request_for(end, &end->path, 0, length, 0, value);
	size_t imported;

	barrier(end);
	OK(twr_channel_import(end->path.channel, SLOT, &imported, 0));
	CHECK(imported == length);
	request.dst_slot = SLOT;
	fill_random(end->outbox.bytes, length, value);
	OK(twr_put(end->path.ring, 0, &request, 1));
	OK(twr_signal_wait(end->path.channel, signal_at(end, 0), value, PATIENCE_MS));
	check_random(bytes, length, value);
	OK(twr_ring_flush(end->path.ring, 0, 0, PATIENCE_MS));
	barrier(end);
}

static void withdraw_and_export_again(struct end *end)
{
	struct twr_channel *channel = end->path.channel;
	struct buffer first = buffer_alloc(end, 20000, TWR_REGION_REMOTE);
	struct buffer second = buffer_alloc(end, 333, TWR_REGION_REMOTE);

	OK(twr_channel_export(channel, SLOT, first.region));
	fill_slot(end, first.bytes, first.length, 1);
	OK(twr_channel_export(channel, SLOT, NULL));
	barrier(end);
	REFUSED(twr_channel_import(channel, SLOT, NULL, 0), ETIMEDOUT, "slot 255");
	barrier(end);

	OK(twr_channel_export(channel, SLOT, second.region));
	fill_slot(end, second.bytes, second.length, 2);
	check_random(first.bytes, first.length, 1);
	OK(twr_channel_export(channel, SLOT, NULL));
	OK(twr_region_remove(second.region));

	OK(twr_channel_export(channel, SLOT, first.region));
	fill_slot(end, first.bytes, first.length, 3);
}

/* The put is many slices long, and has been taken, when its destination is withdrawn. */
static void withdrawal_waits_for_a_put(struct end *end)
{
	struct twr_request requests[] = {
		request_for(end, &end->path, 0, 0, 0, 1),
		request_for(end, &end->path, 0, end->outbox.length, 1, 1),
	};

	if (end->side) {
		OK(twr_signal_wait(end->path.channel, signal_at(end, 0), 1, PATIENCE_MS));
		OK(twr_channel_export(end->path.channel, INBOX_SLOT, NULL));
		OK(twr_signal_wait(end->path.channel, signal_at(end, 1), 1, 0));
		check_random(end->inbox.bytes, end->inbox.length, 1);
	} else {
		fill_random(end->outbox.bytes, end->outbox.length, 1);
		OK(twr_put(end->path.ring, 0, requests, 2));
		OK(twr_ring_flush(end->path.ring, 0, 0, PATIENCE_MS));
	}
}

static void one_region_in_two_slots(struct end *end)
{
	OK(twr_channel_export(end->path.channel, SLOT, end->inbox.region));
	OK(twr_channel_export(end->path.channel, INBOX_SLOT, NULL));
	REFUSED(twr_region_remove(end->inbox.region), EBUSY, "exported");
	fill_slot(end, end->inbox.bytes, end->inbox.length, 1);
}

static void unaligned_part_of_a_region(struct end *end)
{
	unsigned char *bytes = end->inbox.bytes + 70001;
	struct twr_region *part;

	OK(twr_region_add(end->domain, &part, bytes, 9999, TWR_REGION_REMOTE));
	OK(twr_channel_export(end->path.channel, SLOT, part));
	fill_slot(end, bytes, 9999, 1);
	CHECK(!bytes[-1] && !bytes[9999]);
	OK(twr_channel_export(end->path.channel, SLOT, NULL));
	OK(twr_region_remove(part));
}

/* Yama is the usual obstacle. */
static bool may_write_other_processes(void)
{
	FILE *scope = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
	bool allowed = !scope || fgetc(scope) == '0';

	if (scope)
		fclose(scope);
	return allowed;
}

/* It is a source on any backend. A kernel may keep the local backend from writing to it. */
static void the_callers_own_memory(struct end *end)
{
	struct twr_request request = request_for(end, &end->path, 0, 30000, 1, 1);
	struct twr_region_info info = { .size = sizeof(info) };
	unsigned char *bytes = malloc(30000);
	struct twr_region *own;

	CHECK(bytes);
	fill_random(bytes, 30000, 5);
	OK(twr_region_add(end->domain, &own, bytes, 30000, TWR_REGION_REMOTE));
	OK(twr_region_query(own, &info));
	request.src_region = info.handle;
	OK(twr_put(end->path.ring, 0, &request, 1));
	OK(twr_signal_wait(end->path.channel, signal_at(end, 1), 1, PATIENCE_MS));
	check_random(end->inbox.bytes, 30000, 5);
	OK(twr_ring_flush(end->path.ring, 0, 0, PATIENCE_MS));

	if (end->backend == TWR_BACKEND_LOCAL && !may_write_other_processes()) {
		/* One direction may be allowed, as from a parent to its child. */
		int error = twr_channel_export(end->path.channel, SLOT, own);

		CHECK(!error || (error == -EXDEV && strstr(twr_last_error(), "ptrace_scope")));
		if (!error)
			OK(twr_channel_export(end->path.channel, SLOT, NULL));
	} else {
		OK(twr_channel_export(end->path.channel, SLOT, own));
		fill_slot(end, bytes, 30000, 2);
		OK(twr_channel_export(end->path.channel, SLOT, NULL));
	}
	OK(twr_region_remove(own));
	free(bytes);
}

static void bad_exports(struct end *end)
{
	struct twr_channel *channel = end->path.channel;

	REFUSED(twr_channel_export(channel, SLOT, end->outbox.region), EACCES, "TWR_REGION_REMOTE");
	REFUSED(twr_channel_export(channel, INBOX_SLOT, end->signals.region), EEXIST, "withdraw");
	REFUSED(twr_channel_export(channel, SLOT, NULL), ENOENT, "slot 255");
	REFUSED(twr_channel_export(channel, 256, end->inbox.region), EINVAL, "no slot 256");
	REFUSED(twr_channel_import(channel, 256, NULL, 0), EINVAL, "no slot 256");
	OK(twr_channel_export(channel, SLOT, end->inbox.region));
	fill_slot(end, end->inbox.bytes, end->inbox.length, 1);
}

static void busy_removal(struct end *end)
{
	REFUSED(twr_region_remove(end->inbox.region), EBUSY, "exported");
	REFUSED(twr_ring_destroy(end->path.ring), EBUSY, "channels");
	barrier(end);
	path_close(&end->path);
	OK(twr_region_remove(end->inbox.region));
	OK(twr_region_remove(end->outbox.region));
}

/* Once the first put has arrived the second has been taken, and its source is free only when done. */
static void source_of_an_unfinished_put(struct end *end)
{
	struct twr_request requests[] = {
		request_for(end, &end->path, 0, 0, 0, 1),
		request_for(end, &end->path, 0, end->outbox.length, 1, 1),
	};
	int error;

	fill_random(end->outbox.bytes, end->outbox.length, 1);
	OK(twr_put(end->path.ring, 0, requests, 2));
	OK(twr_ring_flush(end->path.ring, 0, 1, PATIENCE_MS));
	while ((error = twr_region_remove(end->outbox.region)) == -EBUSY)
		sleep_ms(1);
	OK(error);
	OK(twr_ring_flush(end->path.ring, 0, 0, 0));
	OK(twr_signal_wait(end->path.channel, signal_at(end, 1), 1, PATIENCE_MS));
	check_random(end->inbox.bytes, end->inbox.length, 1);
}

const struct test_case export_cases[] = {
	{ "withdraw_and_export_again", withdraw_and_export_again, 0, 0 },
	{ "withdrawal_waits_for_a_put", withdrawal_waits_for_a_put, 2 * MIB, 0 },
	{ "one_region_in_two_slots", one_region_in_two_slots, 0, 0 },
	{ "unaligned_part_of_a_region", unaligned_part_of_a_region, 0, 0 },
	{ "the_callers_own_memory", the_callers_own_memory, 0, 0 },
	{ "bad_exports", bad_exports, 0, 0 },
	{ "busy_removal", busy_removal, 0, 0 },
	{ "source_of_an_unfinished_put", source_of_an_unfinished_put, 2 * MIB, 0 },
	{ 0 },
};
