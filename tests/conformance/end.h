/* SPDX-License-Identifier: MIT */
/* One end of a two-process test, and the checks that tests make. A failed check ends the process. */
#ifndef TWR_TEST_END_H
#define TWR_TEST_END_H

#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <twinrail.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Only a test that is failing waits this long. */
#define PATIENCE_MS 60000

#define EXIT_SKIPPED 77

#define SIGNAL_SLOT 0
#define INBOX_SLOT 1
#define SIGNALS 128 /* for tests; the barrier's are behind them */
#define DOORBELLS 4
#define DEPTH 32

struct buffer {
	struct twr_region *region;
	uint32_t handle;
	unsigned char *bytes;
	size_t length;
};

/* A channel on a ring of its own. */
struct path {
	struct twr_ring *ring;
	struct twr_ring_view view;
	struct twr_channel *channel;
	uint32_t handle;
};

struct end {
	/* Given */
	enum twr_backend backend;
	int side; /* 0 or 1 */
	const char *peer;
	uint64_t token; /* the same at both ends, and for no other run */

	/* Made by end_open() and end_connect() */
	struct twr_domain *domain;
	struct buffer signals, inbox, outbox;
	struct path control; /* the barrier's */
	struct path path; /* the test's */
	uint64_t secrets, barriers;
};

void fail_at(const char *file, int line, const char *format, ...)
	__attribute__((noreturn, format(printf, 3, 4)));
void check_result(const char *file, int line, const char *call, int got, int wanted,
		  const char *words);
void skip(const char *why) __attribute__((noreturn));

#define FAIL(...) fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define OK(call) check_result(__FILE__, __LINE__, #call, (call), 0, NULL)
/* The call fails with -@error, and the last error holds @words unless that is NULL. */
#define REFUSED(call, error, words) check_result(__FILE__, __LINE__, #call, (call), -(error), words)
#define SAID(words) check_result(__FILE__, __LINE__, "the last call", 0, 0, words)

uint64_t next_random(uint64_t *state);
void fill_random(unsigned char *bytes, size_t length, uint64_t seed);
void check_random(const unsigned char *bytes, size_t length, uint64_t seed);
void sleep_ms(int ms);
uint64_t now_ms(void);

struct buffer buffer_alloc(struct end *end, size_t length, unsigned int flags);
struct twr_signal *signal_at(const struct end *end, unsigned int index);

/* Both ends must draw their secrets in the same order. */
void next_secret(struct end *end, uint8_t secret[TWR_SECRET_SIZE]);
struct path path_open(struct end *end, unsigned int doorbells, unsigned int depth, uint32_t rails);
/* Connects, and exchanges the signals and the inbox. */
void path_connect(struct end *end, struct path *path);
void path_close(struct path *path);
struct twr_channel_info path_info(const struct path *path);
/* A put from the outbox to the same offset in the peer's inbox. */
struct twr_request request_for(const struct end *end, const struct path *path, size_t offset,
			       size_t length, unsigned int signal, uint64_t value);
/* Waits until the channel has ended, and returns why. */
int await_end(struct end *end, const struct path *path);
void await_sleep(const struct path *path);

/* A domain, signals, and an inbox and an outbox of @length. */
void end_open(struct end *end, size_t length);
void end_connect(struct end *end);
void barrier(struct end *end);
/* After this the peer may close at any moment. */
void end_close(struct end *end);

/* Calls of twinrail_ioctl.h, with no library between. From public.c or internal.c. */
int open_domain(struct twr_domain **domain, enum twr_backend backend);
void raw_open(enum twr_backend backend);
int raw_call(unsigned long number, void *arg);
void raw_close(void);

#endif /* TWR_TEST_END_H */
