// SPDX-License-Identifier: MIT
/*
 * The local backend between domains of one process, where a put goes to the receiver's own
 * addresses. A copy that outlived its window would fault here, since the memory is unmapped.
 */
#include <dirent.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>

#include "lib/domain.h"
#include "test.h"

#define LENGTH ((size_t)4 << 20)
#define DATA 128
#define DEPTH 8
#define ROUNDS 10

struct side {
	struct twr_domain *domain;
	struct twr_ring *ring;
	struct twr_channel *channel;
	struct twr_region *region;
	char *memory;
};

static struct twr_local_options few_cores = { .cpus = 1 }, many_cores = { .cpus = 8 };

static void open_side(struct side *side, void *options, const uint8_t *secret)
{
	side->memory =
		mmap(NULL, LENGTH, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert_ok(twr_domain_open_on(&side->domain, &twr_local_backend, options));
	assert_ok(twr_region_add(side->domain, &side->region, side->memory, LENGTH,
				 TWR_REGION_REMOTE));
	assert_ok(twr_ring_create(side->domain, &side->ring, 1, DEPTH, 0));
	assert_ok(twr_channel_open(side->ring, &side->channel, "other", secret, NULL));
}

static void open_pair(struct side *from, struct side *to, void *options)
{
	uint8_t secret[TWR_SECRET_SIZE];

	assert_int_equal(getrandom(secret, sizeof(secret), 0), sizeof(secret));
	open_side(from, options, secret);
	open_side(to, options, secret);
	assert_ok(twr_channel_connect(to->channel, PATIENCE_MS));
	assert_ok(twr_channel_export(to->channel, 0, to->region));
	assert_ok(twr_channel_import(from->channel, 0, NULL, 0));
}

static void close_side(struct side *side)
{
	assert_ok(twr_domain_close(side->domain));
	if (side->memory)
		munmap(side->memory, LENGTH);
}

static void put_all(struct side *from, unsigned int times)
{
	struct twr_request requests[DEPTH];

	for (unsigned int i = 0; i < times; i++)
		requests[i] = (struct twr_request){
			.op = TWR_OP_PUT,
			.channel = from->channel->handle,
			.src_region = from->region->handle,
			.dst_offset = DATA,
			.length = LENGTH - DATA,
			.signal_value = 1,
		};
	assert_ok(twr_put(from->ring, 0, requests, times));
}

static void await_signal(struct side *to)
{
	assert_ok(twr_signal_wait(to->channel, (struct twr_signal *)to->memory, 1, PATIENCE_MS));
}

static void any_memory_can_be_exported(void **state)
{
	struct side from, to;

	open_pair(&from, &to, *state);
	for (size_t i = 0; i < LENGTH; i++)
		from.memory[i] = (char)(i % 251);
	put_all(&from, 1);
	await_signal(&to);
	assert_true(!memcmp(to.memory + DATA, from.memory, LENGTH - DATA));
	close_side(&to);
	close_side(&from);
}

static void the_receiver_closes_under_a_copy(void **state)
{
	for (int round = 0; round < ROUNDS; round++) {
		struct side from, to;

		open_pair(&from, &to, *state);
		put_all(&from, DEPTH);
		await_signal(&to);
		close_side(&to);
		assert_refused(twr_signal_wait(from.channel, (struct twr_signal *)from.memory, 1,
					       PATIENCE_MS),
			       EPIPE, "closed");
		close_side(&from);
	}
}

static void the_receiver_withdraws_under_a_copy(void **state)
{
	for (int round = 0; round < ROUNDS; round++) {
		struct side from, to;

		open_pair(&from, &to, *state);
		put_all(&from, DEPTH);
		await_signal(&to);
		/* The sender's ring may fail first, which also frees the region. */
		twr_channel_export(to.channel, 0, NULL);
		assert_ok(twr_region_remove(to.region));
		munmap(to.memory, LENGTH);
		to.memory = NULL;
		assert_int_not_equal(twr_ring_flush(from.ring, 0, 0, PATIENCE_MS), -ETIMEDOUT);
		close_side(&from);
		close_side(&to);
	}
}

static void the_sender_aborts_under_a_copy(void **state)
{
	for (uint64_t round = 0; round < ROUNDS; round++) {
		struct twr_channel_info info = { .size = sizeof(info) };
		struct side from, to;

		open_pair(&from, &to, *state);
		put_all(&from, DEPTH);
		await_signal(&to);
		assert_ok(twr_channel_abort(from.channel, round));
		close_side(&from);
		assert_refused(
			twr_signal_wait(to.channel, (struct twr_signal *)to.memory, 2, PATIENCE_MS),
			ECONNABORTED, "aborted");
		assert_ok(twr_channel_query(to.channel, &info));
		assert_int_equal(info.reason, round);
		close_side(&to);
	}
}

static int count_descriptors(void)
{
	DIR *folder = opendir("/proc/self/fd");
	int count = 0;

	assert_non_null(folder);
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

static void closing_leaves_no_descriptor(void **state)
{
	int before = count_descriptors();
	struct side from, to;

	open_pair(&from, &to, *state);
	assert_true(count_descriptors() > before);
	close_side(&from);
	close_side(&to);
	assert_int_equal(count_descriptors(), before);
}

static void an_end_that_met_nobody_leaves_its_secret_free(void **state)
{
	uint8_t secret[TWR_SECRET_SIZE];
	struct side early, from, to;

	assert_int_equal(getrandom(secret, sizeof(secret), 0), sizeof(secret));
	open_side(&early, *state, secret);
	assert_refused(twr_channel_connect(early.channel, 20), ETIMEDOUT, "not opened");
	close_side(&early);
	open_side(&from, *state, secret);
	open_side(&to, *state, secret);
	assert_ok(twr_channel_connect(from.channel, PATIENCE_MS));
	close_side(&from);
	close_side(&to);
}

static void running_out_of_descriptors_is_named(void **state)
{
	uint8_t secret[TWR_SECRET_SIZE];
	struct twr_channel *second;
	struct rlimit limit;
	struct side side;
	int error;

	assert_int_equal(getrandom(secret, sizeof(secret), 0), sizeof(secret));
	open_side(&side, *state, secret);
	secret[0]++;
	getrlimit(RLIMIT_NOFILE, &limit);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, limit.rlim_max });
	error = twr_channel_open(side.ring, &second, "other", secret, NULL);
	if (!error)
		error = twr_channel_connect(second, PATIENCE_MS);
	setrlimit(RLIMIT_NOFILE, &limit);
	assert_refused(error, EIO, strerror(EMFILE));
	close_side(&side);
}

/* Most of each put is then still held back when its channel or its window goes. */
static int shape_wire(void **state)
{
	(void)state;
	return setenv("TWINRAIL_LOCAL_WIRE", "20000,200", 1);
}

#define ON_ANY_MACHINE(test) \
	cmocka_unit_test_prestate(test, &few_cores), cmocka_unit_test_prestate(test, &many_cores)

int main(void)
{
	const struct CMUnitTest tests[] = {
		ON_ANY_MACHINE(any_memory_can_be_exported),
		ON_ANY_MACHINE(the_receiver_closes_under_a_copy),
		ON_ANY_MACHINE(the_receiver_withdraws_under_a_copy),
		ON_ANY_MACHINE(the_sender_aborts_under_a_copy),
		cmocka_unit_test(running_out_of_descriptors_is_named),
		cmocka_unit_test(closing_leaves_no_descriptor),
		cmocka_unit_test(an_end_that_met_nobody_leaves_its_secret_free),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) +
	       cmocka_run_group_tests(tests, shape_wire, NULL);
}
