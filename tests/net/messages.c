// SPDX-License-Identifier: MIT
/* What NCCL relies on while it moves data. */
#include <pthread.h>
#include <string.h>

#include "driver.h"

#define SLACK 300UL
#define STEP 20000UL

static void every_size_into_a_larger_receive(void)
{
	static const size_t sizes[] = { 0, 1, 7, 0, 128, 8191, 8192, 8193, 61440, 524289, 1300000 };
	struct connection connection = open_connection(1300000 + 2 * SLACK);
	unsigned char *bytes = connection.bytes;

	for (unsigned int i = 0; i < COUNT(sizes); i++) {
		size_t size = sizes[i], offset = side ? 1 + 13 * i : i;
		int flushed = (int)size;
		void *request = bytes;

		memset(bytes, 0xee, size + 2 * SLACK);
		if (!side)
			fill(bytes + offset, size, i);
		CHECK(finish(post(&connection, offset, side ? size + SLACK : size)) == (int)size);
		CHECK(holds(bytes + offset, size, i));
		if (!side)
			continue;
		CHECK(bytes[offset - 1] == 0xee);
		for (size_t j = 0; j < SLACK; j++)
			CHECK(bytes[offset + size + j] == 0xee);
		OK(net.iflush(connection.end, 1, (void **)&bytes, &flushed, &connection.memory,
			      &request));
		CHECK(!request);
	}
	close_connection(&connection);
}

static void empty_messages_need_no_memory(void)
{
	struct connection connection = { .end = open_end() };

	OK(net.register_memory(connection.end, NULL, 0, TWR_NET_HOST_MEMORY, &connection.memory));
	CHECK(finish(post(&connection, 0, 0)) == 0);
	close_connection(&connection);
}

static void a_send_waits_for_its_receive(void)
{
	struct connection connection = open_connection(8);
	void *request;

	for (int i = 0; !side && i < 100; i++) {
		OK(net_post(connection.end, connection.bytes, 8, connection.memory, &request));
		CHECK(!request);
	}
	meet();
	carry(&connection, 8, 1);
	close_connection(&connection);
}

static size_t size_of(unsigned int message)
{
	return message % 5 ? message * 7919UL % STEP : 0;
}

/* Large and small ones mix, so that they overtake each other, and are tested newest first. */
static void a_full_window_matches_in_order(void)
{
	struct connection connection = open_connection(TWR_NET_REQUESTS * STEP);
	void *requests[TWR_NET_REQUESTS], *extra;

	for (unsigned int base = 0; base < 3 * TWR_NET_REQUESTS; base += TWR_NET_REQUESTS) {
		for (unsigned int i = 0; i < TWR_NET_REQUESTS; i++) {
			if (!side)
				fill(connection.bytes + i * STEP, size_of(base + i), base + i);
			requests[i] = post(&connection, i * STEP, side ? STEP : size_of(base + i));
		}
		OK(net_post(connection.end, connection.bytes, 1, connection.memory, &extra));
		CHECK(!extra);
		for (unsigned int i = TWR_NET_REQUESTS; i--;) {
			CHECK(finish(requests[i]) == (int)size_of(base + i));
			CHECK(holds(connection.bytes + i * STEP, size_of(base + i), base + i));
		}
	}
	meet(); /* once the sender has closed, the receiver's extra post would be an error */
	close_connection(&connection);
}

/* Under LL the GPU reads words of data and flag straight from the buffer, before any test. */
static void a_reader_may_poll_the_buffer(void)
{
	struct connection connection = open_connection(STEP);
	uint64_t *words = (uint64_t *)connection.bytes;

	for (uint64_t flag = 1; flag <= 8; flag++) {
		void *request;

		for (size_t i = 0; !side && i < STEP / 8; i++)
			words[i] = flag << 32 | i * flag;
		request = post(&connection, 0, STEP);
		for (size_t i = STEP / 8; side && i--;) {
			uint64_t word;

			UNTIL((word = __atomic_load_n(&words[i], __ATOMIC_RELAXED)) >> 32 == flag)
				continue;
			CHECK((uint32_t)word == i * flag);
		}
		CHECK(finish(request) == STEP);
	}
	close_connection(&connection);
}

static void *carry_many(void *connection)
{
	for (unsigned int i = 0; i < 40; i++)
		carry(connection, size_of(i), i);
	return NULL;
}

static void set_up_runs_beside_data(void)
{
	struct connection busy = open_connection(STEP), other;
	static char spare[4096];
	pthread_t thread;
	void *memory;

	CHECK(!pthread_create(&thread, NULL, carry_many, &busy));
	for (int i = 0; i < 4; i++) {
		OK(net.register_memory(busy.end, spare, sizeof(spare), TWR_NET_HOST_MEMORY,
				       &memory));
		OK(net.deregister_memory(busy.end, memory));
	}
	other = open_connection(STEP);
	carry_many(&other);
	close_connection(&other);
	CHECK(!pthread_join(thread, NULL));
	close_connection(&busy);
}

static void bad_buffers_harm_nothing(void)
{
	struct connection connection = open_connection(100);
	void *request;

	REFUSED(net_post(connection.end, connection.bytes + 1, 100, connection.memory, &request),
		TWR_NET_INVALID_ARGUMENT, "leaves its registered memory");
	REFUSED(net_post(connection.end, connection.bytes, 1, NULL, &request),
		TWR_NET_INVALID_ARGUMENT, "not registered");
	REFUSED(net_post(connection.end, connection.bytes, -1, connection.memory, &request),
		TWR_NET_INVALID_ARGUMENT, "a message has at most");
	REFUSED(net.register_memory(connection.end, connection.bytes, 100, 2, &request),
		TWR_NET_INVALID_ARGUMENT, "only host memory");
	carry(&connection, 100, 1);
	close_connection(&connection);
}

const struct test_case message_cases[] = {
	{ "sizes", every_size_into_a_larger_receive },
	{ "empty", empty_messages_need_no_memory },
	{ "early_send", a_send_waits_for_its_receive },
	{ "window", a_full_window_matches_in_order },
	{ "polling", a_reader_may_poll_the_buffer },
	{ "threads", set_up_runs_beside_data },
	{ "bad_buffers", bad_buffers_harm_nothing },
	{ 0 },
};
