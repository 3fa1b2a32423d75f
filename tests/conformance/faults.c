// SPDX-License-Identifier: MIT
/*
 * A bad ring entry fails its ring with a named fault, tells the peer, and writes nothing. The
 * barriers between the steps go over another ring of the same domain, which must live on.
 */
#include "cases.h"

#define LENGTH (4 * KIB)
#define DOORBELL 2
#define FIELD(name) offsetof(struct twr_request, name), sizeof(((struct twr_request *)0)->name)

static const struct bad_entry {
	size_t offset, size;
	uint64_t value;
	enum twr_fault fault;
	int error;
	const char *words;
} bad_entries[] = {
	{ FIELD(op), 0, TWR_FAULT_REQUEST, EINVAL, "unknown op" },
	{ FIELD(flags), 1, TWR_FAULT_REQUEST, EINVAL, "flag" },
	{ FIELD(reserved), 1, TWR_FAULT_REQUEST, EINVAL, "reserved" },
	{ FIELD(channel), 0, TWR_FAULT_CHANNEL, EBADF, "no connected channel" },
	{ FIELD(src_region), 0xdead, TWR_FAULT_SRC_REGION, EBADF, "not a region" },
	{ FIELD(src_offset), LENGTH - 99, TWR_FAULT_SRC_RANGE, ERANGE, "source region" },
	{ FIELD(length), UINT64_MAX, TWR_FAULT_SRC_RANGE, ERANGE, "source region" },
	{ FIELD(dst_slot), 256 + INBOX_SLOT, TWR_FAULT_DST_SLOT, ENOENT, "destination slot" },
	{ FIELD(dst_offset), LENGTH - 99, TWR_FAULT_DST_RANGE, ERANGE, "destination region" },
	{ FIELD(dst_offset), UINT64_MAX - 50, TWR_FAULT_DST_RANGE, ERANGE, "destination region" },
	{ FIELD(signal_slot), 9, TWR_FAULT_SIGNAL_SLOT, ENOENT, "signal slot" },
	{ FIELD(signal_offset), 8, TWR_FAULT_SIGNAL_RANGE, ERANGE, "not aligned" },
	{ FIELD(signal_offset), (SIGNALS + 2) * sizeof(struct twr_signal), TWR_FAULT_SIGNAL_RANGE,
	  ERANGE, "outside its region" },
};

/* One good request first, so that the bad one has a number to be named by. */
static void put_after_a_good_one(struct end *end, struct path *path, const struct twr_request *bad)
{
	struct twr_request good = request_for(end, path, 0, 0, 1, 1);

	memset(end->outbox.bytes, 0xff, LENGTH);
	OK(twr_put(path->ring, DOORBELL, &good, 1));
	OK(twr_ring_flush(path->ring, DOORBELL, 0, PATIENCE_MS));
	if (bad)
		OK(twr_put(path->ring, DOORBELL, bad, 1));
}

static void expect_ring_fault(struct end *end, struct path *path, enum twr_fault fault, int error,
			      const char *words)
{
	struct twr_request good = request_for(end, path, 0, 0, 1, 1);
	struct twr_channel *another;
	uint8_t secret[TWR_SECRET_SIZE] = { 1 };

	REFUSED(twr_ring_flush(path->ring, DOORBELL, 0, PATIENCE_MS), error, words);
	SAID("doorbell 2, request 1");
	CHECK(path->view.header->fault == fault);
	REFUSED(await_end(end, path), error, words);
	CHECK(TWR_STATUS_FAULT(path_info(path).status) == fault);
	REFUSED(twr_put(path->ring, 0, &good, 1), error, words);
	REFUSED(twr_channel_open(path->ring, &another, end->peer, secret, NULL), error, words);
}

static void expect_peer_fault(struct end *end, struct path *path, enum twr_fault fault,
			      const char *words)
{
	REFUSED(await_end(end, path), EREMOTEIO, words);
	SAID(end->peer);
	CHECK(path_info(path).reason == fault);
	CHECK(!path->view.header->fault && !signal_at(end, 0)->word[0]);
	for (size_t i = 0; i < LENGTH; i++)
		CHECK(!end->inbox.bytes[i]);
}

static void expect_fault(struct end *end, struct path *path, enum twr_fault fault, int error,
			 const char *words)
{
	if (end->side)
		expect_peer_fault(end, path, fault, words);
	else
		expect_ring_fault(end, path, fault, error, words);
	barrier(end);
	path_close(path);
}

static struct path fresh_path(struct end *end)
{
	struct path path = path_open(end, DOORBELLS, DEPTH, 0);

	path_connect(end, &path);
	return path;
}

static void bad_requests(struct end *end)
{
	for (size_t i = 0; i < COUNT(bad_entries); i++) {
		const struct bad_entry *entry = &bad_entries[i];
		struct path path = fresh_path(end);
		struct twr_request bad = request_for(end, &path, 0, 100, 0, 1);

		/* Both architectures are little-endian. */
		memcpy((char *)&bad + entry->offset, &entry->value, entry->size);
		if (!end->side)
			put_after_a_good_one(end, &path, &bad);
		expect_fault(end, &path, entry->fault, entry->error, entry->words);
	}
	OK(twr_channel_check(end->path.channel));
}

static void another_rings_channel(struct end *end)
{
	struct twr_request bad = request_for(end, &end->control, 0, 0, 0, 1);

	if (!end->side)
		put_after_a_good_one(end, &end->path, &bad);
	expect_fault(end, &end->path, TWR_FAULT_CHANNEL, EBADF, "no connected channel");
}

static void removed_source(struct end *end)
{
	struct buffer gone = buffer_alloc(end, LENGTH, 0);
	struct twr_request bad = request_for(end, &end->path, 0, 100, 0, 1);

	bad.src_region = gone.handle;
	OK(twr_region_remove(gone.region));
	buffer_alloc(end, LENGTH, 0);
	if (!end->side)
		put_after_a_good_one(end, &end->path, &bad);
	expect_fault(end, &end->path, TWR_FAULT_SRC_REGION, EBADF, "not a region");
}

static void withdrawn_destination(struct end *end)
{
	struct twr_request bad = request_for(end, &end->path, 0, 100, 0, 1);

	OK(twr_channel_export(end->path.channel, INBOX_SLOT, NULL));
	barrier(end);
	if (!end->side)
		put_after_a_good_one(end, &end->path, &bad);
	expect_fault(end, &end->path, TWR_FAULT_DST_SLOT, ENOENT, "destination slot");
}

static void bad_doorbells(struct end *end)
{
	static const uint32_t values[] = { 0, 1 + DEPTH + 1 };

	for (size_t i = 0; i < COUNT(values); i++) {
		struct path path = fresh_path(end);

		if (!end->side) {
			put_after_a_good_one(end, &path, NULL);
			__atomic_store_n(&path.view.doorbells[DOORBELL], values[i],
					 __ATOMIC_SEQ_CST);
		}
		expect_fault(end, &path, TWR_FAULT_DOORBELL, EOVERFLOW, "doorbell moved");
	}
}

static void abort_request(struct end *end)
{
	struct twr_request request = { .op = TWR_OP_ABORT, .signal_value = 4711 };

	if (end->side) {
		REFUSED(await_end(end, &end->path), ECONNABORTED, "reason 4711");
		CHECK(path_info(&end->path).reason == 4711);
	} else {
		put_after_a_good_one(end, &end->path, &request);
		expect_ring_fault(end, &end->path, TWR_FAULT_ABORTED, ECANCELED, "aborted");
	}
}

const struct test_case fault_cases[] = {
	{ "bad_requests", bad_requests, LENGTH, 0 },
	{ "another_rings_channel", another_rings_channel, LENGTH, 0 },
	{ "removed_source", removed_source, LENGTH, 0 },
	{ "withdrawn_destination", withdrawn_destination, LENGTH, 0 },
	{ "bad_doorbells", bad_doorbells, LENGTH, 0 },
	{ "abort_request", abort_request, LENGTH, 0 },
	{ 0 },
};
