// SPDX-License-Identifier: MIT
#include "end.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

void fail_at(const char *file, int line, const char *format, ...)
{
	char text[1024];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	fprintf(stderr, "%s:%d: %s\n", basename(file), line, text);
	_exit(EXIT_FAILURE);
}

void check_result(const char *file, int line, const char *call, int got, int wanted,
		  const char *words)
{
	if (got != wanted)
		fail_at(file, line, "%s gave %d, not %d; last error: %s", call, got, wanted,
			twr_last_error());
	if (words && !strstr(twr_last_error(), words))
		fail_at(file, line, "%s said \"%s\", without \"%s\"", call, twr_last_error(),
			words);
}

void skip(const char *why)
{
	fprintf(stderr, "skipped: %s\n", why);
	_exit(EXIT_SKIPPED);
}

/* SplitMix64 */
uint64_t next_random(uint64_t *state)
{
	uint64_t value = *state += 0x9e3779b97f4a7c15ULL;

	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9ULL;
	value = (value ^ value >> 27) * 0x94d049bb133111ebULL;
	return value ^ value >> 31;
}

void fill_random(unsigned char *bytes, size_t length, uint64_t seed)
{
	uint64_t word;
	size_t at = 0;

	for (; at + sizeof(word) <= length; at += sizeof(word)) {
		word = next_random(&seed);
		memcpy(bytes + at, &word, sizeof(word));
	}
	word = next_random(&seed);
	memcpy(bytes + at, &word, length - at);
}

/* The last byte is read first: it is the likeliest to be late. */
void check_random(const unsigned char *bytes, size_t length, uint64_t seed)
{
	unsigned char last = length ? *(const volatile unsigned char *)&bytes[length - 1] : 0;
	unsigned char *wanted = malloc(length + 1);
	size_t at = 0;

	CHECK(wanted);
	fill_random(wanted, length, seed);
	if (length && last != wanted[length - 1])
		FAIL("the last of %zu bytes is wrong", length);
	if (memcmp(bytes, wanted, length) != 0) {
		while (at < length && bytes[at] == wanted[at])
			at++;
		FAIL("byte %zu of %zu is wrong", at, length);
	}
	free(wanted);
}

void sleep_ms(int ms)
{
	usleep(ms * 1000);
}

uint64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

struct buffer buffer_alloc(struct end *end, size_t length, unsigned int flags)
{
	struct twr_region_info info = { .size = sizeof(info) };
	struct twr_region *region;

	OK(twr_region_alloc(end->domain, &region, length, flags));
	OK(twr_region_query(region, &info));
	CHECK(info.length == length && !info.gpu_address);
	return (struct buffer){ region, info.handle, info.address, length };
}

struct twr_signal *signal_at(const struct end *end, unsigned int index)
{
	return (struct twr_signal *)end->signals.bytes + index;
}

void next_secret(struct end *end, uint8_t secret[TWR_SECRET_SIZE])
{
	uint64_t words[2] = { end->token, ++end->secrets };

	memcpy(secret, words, TWR_SECRET_SIZE);
}

struct path path_open(struct end *end, unsigned int doorbells, unsigned int depth, uint32_t rails)
{
	struct twr_channel_options options = { .size = sizeof(options), .rails = rails };
	uint8_t secret[TWR_SECRET_SIZE];
	struct path path = { 0 };

	next_secret(end, secret);
	OK(twr_ring_create(end->domain, &path.ring, doorbells, depth, 0));
	OK(twr_ring_query(path.ring, &path.view, NULL));
	OK(twr_channel_open(path.ring, &path.channel, end->peer, secret, &options));
	path.handle = path_info(&path).handle;
	return path;
}

void path_connect(struct end *end, struct path *path)
{
	size_t length;

	OK(twr_channel_connect(path->channel, PATIENCE_MS));
	OK(twr_channel_export(path->channel, SIGNAL_SLOT, end->signals.region));
	OK(twr_channel_export(path->channel, INBOX_SLOT, end->inbox.region));
	OK(twr_channel_import(path->channel, SIGNAL_SLOT, NULL, PATIENCE_MS));
	OK(twr_channel_import(path->channel, INBOX_SLOT, &length, PATIENCE_MS));
	CHECK(length == end->inbox.length);
	barrier(end); /* or a quick test could end the channel under the peer's last export */
}

void path_close(struct path *path)
{
	OK(twr_channel_close(path->channel));
	OK(twr_ring_destroy(path->ring));
	*path = (struct path){ 0 };
}

struct twr_channel_info path_info(const struct path *path)
{
	struct twr_channel_info info = { .size = sizeof(info) };

	OK(twr_channel_query(path->channel, &info));
	return info;
}

struct twr_request request_for(const struct end *end, const struct path *path, size_t offset,
			       size_t length, unsigned int signal, uint64_t value)
{
	return (struct twr_request){
		.op = TWR_OP_PUT,
		.channel = path->handle,
		.src_region = end->outbox.handle,
		.dst_slot = INBOX_SLOT,
		.signal_slot = SIGNAL_SLOT,
		.src_offset = offset,
		.dst_offset = offset,
		.length = length,
		.signal_offset = signal * sizeof(struct twr_signal),
		.signal_value = value,
	};
}

int await_end(struct end *end, const struct path *path)
{
	return twr_signal_wait(path->channel, signal_at(end, 0), UINT64_MAX, PATIENCE_MS);
}

void await_sleep(const struct path *path)
{
	uint64_t deadline = now_ms() + PATIENCE_MS;

	while (!(__atomic_load_n(&path->view.header->flags, __ATOMIC_RELAXED) & TWR_RING_ASLEEP)) {
		CHECK(now_ms() < deadline);
		sleep_ms(20);
	}
}

void end_open(struct end *end, size_t length)
{
	OK(open_domain(&end->domain, end->backend));
	end->signals =
		buffer_alloc(end, (SIGNALS + 2) * sizeof(struct twr_signal), TWR_REGION_REMOTE);
	end->inbox = buffer_alloc(end, length, TWR_REGION_REMOTE);
	end->outbox = buffer_alloc(end, length, 0);
}

void end_connect(struct end *end)
{
	end->control = path_open(end, 1, DEPTH, 0);
	end->path = path_open(end, DOORBELLS, DEPTH, 0);
	OK(twr_channel_connect(end->control.channel, PATIENCE_MS));
	OK(twr_channel_export(end->control.channel, SIGNAL_SLOT, end->signals.region));
	OK(twr_channel_import(end->control.channel, SIGNAL_SLOT, NULL, PATIENCE_MS));
	path_connect(end, &end->path);
}

/* Two signals take turns, since the peer may be one barrier ahead. */
void barrier(struct end *end)
{
	uint64_t number = ++end->barriers;
	unsigned int index = SIGNALS + number % 2;
	struct twr_request request = request_for(end, &end->control, 0, 0, index, number);

	OK(twr_ring_flush(end->control.ring, 0, DEPTH - 1, PATIENCE_MS));
	OK(twr_put(end->control.ring, 0, &request, 1));
	OK(twr_signal_wait(end->control.channel, signal_at(end, index), number, PATIENCE_MS));
}

void end_close(struct end *end)
{
	if (end->control.channel && !twr_channel_check(end->control.channel))
		barrier(end);
	OK(twr_domain_close(end->domain));
}
