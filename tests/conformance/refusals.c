// SPDX-License-Identifier: MIT
/* What the library refuses, with the reason, while the domain stays usable. */
#include <sys/mman.h>
#include <unistd.h>

#include "cases.h"

static void memory_that_cannot_be_pinned(struct end *end)
{
	size_t page = sysconf(_SC_PAGESIZE);
	char *pages =
		mmap(NULL, 4 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct twr_region *region;

	CHECK(pages != MAP_FAILED);
	CHECK(!mprotect(pages, page, PROT_READ) && !munmap(pages + 3 * page, page));
	REFUSED(twr_region_add(end->domain, &region, pages + 2 * page, page + 1, 0), EFAULT,
		"mapped");
	REFUSED(twr_region_add(end->domain, &region, pages + 3 * page, 1, 0), EFAULT, "mapped");
	REFUSED(twr_region_add(end->domain, &region, pages, page, 0), EFAULT, "writable");
	REFUSED(twr_region_add(end->domain, &region, pages + page - 1, 2, 0), EFAULT, "writable");
	REFUSED(twr_region_add(end->domain, &region, pages + page, SIZE_MAX, 0), EFAULT, NULL);
	REFUSED(twr_region_alloc(end->domain, &region, SIZE_MAX, 0), ENOMEM, "cannot allocate");
	CHECK(!region);
	OK(twr_region_add(end->domain, &region, pages + page, 2 * page, TWR_REGION_REMOTE));
}

static void a_ring_is_never_remote(struct end *end)
{
	struct twr_ring_view view;
	struct twr_region *region;
	struct twr_ring *ring;

	OK(twr_ring_create(end->domain, &ring, 1, 1, 0));
	OK(twr_ring_query(ring, &view, NULL));
	REFUSED(twr_region_add(end->domain, &region, view.doorbells, 4, TWR_REGION_REMOTE),
		EADDRINUSE, "overlap");
}

static void bad_shapes(struct end *end)
{
	struct twr_region_info info = { .size = 4 };
	struct twr_request request = { 0 };
	struct twr_ring_view view;
	struct twr_region *region;
	struct twr_ring *ring;

	REFUSED(twr_region_alloc(end->domain, &region, 0, 0), EINVAL, "empty");
	REFUSED(twr_region_alloc(end->domain, &region, 1, 2), EINVAL, "flags 0x2");
	REFUSED(twr_region_add(end->domain, &region, &info, 1, TWR_REGION_GPU), EINVAL, "flags");
	REFUSED(twr_region_add(end->domain, &region, NULL, 1, 0), EINVAL, "NULL");
	REFUSED(twr_region_query(end->inbox.region, &info), EINVAL, "size");
	REFUSED(twr_ring_create(end->domain, &ring, 0, 1, 0), EINVAL, "1 to 256 doorbells");
	REFUSED(twr_ring_create(end->domain, &ring, 1, 3, 0), EINVAL, "power of two");
	REFUSED(twr_ring_create(end->domain, &ring, 256, 128, 0), EMFILE, "16384 requests");
	REFUSED(twr_ring_create(end->domain, &ring, 1, 1, 2), EINVAL, "flags 0x2");

	OK(twr_ring_create(end->domain, &ring, 256, 64, 0));
	REFUSED(twr_ring_query(ring, NULL, &view), EINVAL, "TWR_RING_GPU");
	REFUSED(twr_put(ring, 256, &request, 1), EINVAL, "no doorbell 256");
	REFUSED(twr_ring_flush(ring, 256, 0, 0), EINVAL, "no doorbell 256");
}

/* A program built against a later release passes longer structs. */
static void structs_may_grow(struct end *end)
{
	struct {
		struct twr_region_info info;
		uint64_t later;
	} region = { .info.size = sizeof(region), .later = 1 };
	struct {
		struct twr_channel_options options;
		uint32_t later;
	} channel = { .options.size = sizeof(channel), .later = 1 };
	uint8_t secret[TWR_SECRET_SIZE];
	struct twr_channel *opened;
	struct twr_ring *ring;

	OK(twr_region_query(end->inbox.region, &region.info));
	CHECK(region.info.address == end->inbox.bytes && !region.later);

	next_secret(end, secret);
	OK(twr_ring_create(end->domain, &ring, 1, 1, 0));
	REFUSED(twr_channel_open(ring, &opened, end->peer, secret, &channel.options), EINVAL,
		"newer");
	channel.later = 0;
	OK(twr_channel_open(ring, &opened, end->peer, secret, &channel.options));
}

static void nobody_at_the_other_end(struct end *end)
{
	struct twr_channel_options options = { .size = sizeof(options), .rails = 1U << 7 };
	uint8_t secret[TWR_SECRET_SIZE];
	struct twr_request request;
	struct twr_channel *twin;
	struct path path;

	end->secrets = end->side;
	path = path_open(end, 1, 1, 0);
	REFUSED(twr_channel_connect(path.channel, 0), ETIMEDOUT, end->peer);
	REFUSED(twr_channel_connect(path.channel, 50), ETIMEDOUT, "same secret");
	REFUSED(twr_channel_export(path.channel, 0, end->inbox.region), ENOTCONN, "not connected");
	REFUSED(twr_signal_wait(path.channel, signal_at(end, 0), 1, 20), ETIMEDOUT, end->peer);
	OK(twr_channel_check(path.channel));

	end->secrets = end->side;
	next_secret(end, secret);
	REFUSED(twr_channel_open(path.ring, &twin, end->peer, secret, NULL), EADDRINUSE, "secret");
	secret[0]++;
	REFUSED(twr_channel_open(path.ring, &twin, end->peer, secret, &options), ENETDOWN,
		"no rail");
	REFUSED(twr_channel_open(path.ring, &twin, "", secret, NULL), EINVAL, "name");
	if (end->backend != TWR_BACKEND_LOCAL)
		REFUSED(twr_channel_open(path.ring, &twin, "no\033body", secret, NULL),
			EHOSTUNREACH, "node no?body: unknown peer");

	request = request_for(end, &path, 0, 0, 0, 1);
	OK(twr_put(path.ring, 0, &request, 1));
	REFUSED(twr_ring_flush(path.ring, 0, 0, PATIENCE_MS), EBADF, "no connected channel");
}

const struct test_case refusal_cases[] = {
	{ "memory_that_cannot_be_pinned", memory_that_cannot_be_pinned, 0, ALONE },
	{ "a_ring_is_never_remote", a_ring_is_never_remote, 0, ALONE },
	{ "bad_shapes", bad_shapes, 0, ALONE },
	{ "structs_may_grow", structs_may_grow, 0, ALONE },
	{ "nobody_at_the_other_end", nobody_at_the_other_end, 0, ALONE },
	{ 0 },
};
