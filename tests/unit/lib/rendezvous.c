// SPDX-License-Identifier: MIT
/* Ranks on the local backend find each other by their job's name. */
#include "control/rendezvous.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test.h"

struct rank {
	int rank, ranks;
	pthread_t thread;
	struct twr_team team;
	int error;
	char said[512];
};

static struct twr_domain *domain;
static struct twr_job_key job;

static void *meet(void *argument)
{
	struct rank *self = argument;

	self->error =
		twr_rendezvous(domain, &self->team, &job, self->rank, self->ranks, PATIENCE_MS);
	snprintf(self->said, sizeof(self->said), "%s", twr_last_error());
	return NULL;
}

static void start(struct rank *self, int rank, int ranks)
{
	*self = (struct rank){ .rank = rank, .ranks = ranks };
	assert_int_equal(pthread_create(&self->thread, NULL, meet, self), 0);
}

static void finish(struct rank *self)
{
	pthread_join(self->thread, NULL);
	if (self->error)
		fail_msg("rank %d: %s", self->rank, self->said);
	close(self->team.claim);
}

static void each_pair_shares_a_secret_of_its_own(void **state)
{
	static struct rank ranks[TWR_MAX_RANKS];
	static uint8_t seen[2 * TWR_MAX_RANKS * TWR_MAX_RANKS][TWR_SECRET_SIZE];
	size_t count = 0;

	(void)state;
	for (int run = 0; run < 2; run++) {
		for (int i = TWR_MAX_RANKS - 1; i >= 0; i--)
			start(&ranks[i], i, TWR_MAX_RANKS);
		for (int i = 0; i < TWR_MAX_RANKS; i++)
			finish(&ranks[i]);
		for (int i = 0; i < TWR_MAX_RANKS * TWR_MAX_RANKS; i++) {
			int a = i / TWR_MAX_RANKS, b = i % TWR_MAX_RANKS;
			const struct twr_team_rank *entry = &ranks[a].team.ranks[b];

			if (a >= b)
				continue;
			assert_holds(entry->node, "local-pid-");
			assert_memory_equal(entry->secret, ranks[b].team.ranks[a].secret,
					    TWR_SECRET_SIZE);
			for (size_t j = 0; j < count; j++)
				assert_memory_not_equal(seen[j], entry->secret, TWR_SECRET_SIZE);
			memcpy(seen[count++], entry->secret, TWR_SECRET_SIZE);
		}
	}
}

static void a_second_claim_is_refused_until_the_first_is_closed(void **state)
{
	struct twr_team first, second;

	(void)state;
	assert_ok(twr_rendezvous(domain, &first, &job, 0, 1, 0));
	assert_refused(twr_rendezvous(domain, &second, &job, 0, 1, 0), EADDRINUSE,
		       "already claimed");
	close(first.claim);
	assert_ok(twr_rendezvous(domain, &second, &job, 0, 1, 0));
	close(second.claim);
}

static void a_secret_makes_another_job_of_a_name(void **state)
{
	const char *const secrets[] = { NULL, "one", "two" };
	struct twr_team teams[3], again;
	struct twr_job_key key;

	(void)state;
	for (int i = 0; i < 3; i++) {
		assert_ok(twr_job_key(&key, job.bytes, secrets[i]));
		assert_ok(twr_rendezvous(domain, &teams[i], &key, 0, 1, 0));
		assert_refused(twr_rendezvous(domain, &again, &key, 0, 1, 0), EADDRINUSE,
			       "claimed");
	}
	for (int i = 0; i < 3; i++)
		close(teams[i].claim);
}

static void a_forked_child_does_not_keep_the_claim(void **state)
{
	struct twr_team team;
	int started[2] = { -1, -1 }, told[2] = { -1, -1 };
	char byte = 0;
	pid_t child;

	(void)state;
	assert_ok(twr_rendezvous(domain, &team, &job, 0, 1, 0));
	assert_int_equal(pipe(started) || pipe(told), 0);
	child = fork();
	if (!child) {
		close(told[1]);
		_exit(write(started[1], &byte, 1) != 1 || read(told[0], &byte, 1));
	}
	assert_int_equal(read(started[0], &byte, 1), 1);
	close(team.claim);
	assert_ok(twr_rendezvous(domain, &team, &job, 0, 1, 0));
	close(team.claim);
	close(told[1]);
	assert_int_equal(waitpid(child, NULL, 0), child);
}

static void ranks_that_disagree_on_the_size_both_fail(void **state)
{
	struct rank ranks[2];

	(void)state;
	start(&ranks[0], 0, 2);
	start(&ranks[1], 1, 3);
	for (int i = 0; i < 2; i++) {
		pthread_join(ranks[i].thread, NULL);
		assert_int_equal(-ranks[i].error, EINVAL);
		assert_holds(ranks[i].said, "rank 0 says 2");
		assert_holds(ranks[i].said, "rank 1 says 3");
	}
}

static void a_time_out_names_who_is_missing(void **state)
{
	struct twr_team team;

	(void)state;
	assert_refused(twr_rendezvous(domain, &team, &job, 0, 3, 10), ETIMEDOUT, "rank 1, 2 of 3");
	assert_refused(twr_rendezvous(domain, &team, &job, 2, 3, 10), ETIMEDOUT, "rank 0 of 3");
}

static void a_rank_that_gave_up_can_come_again(void **state)
{
	struct twr_team team;
	struct rank ranks[3];

	(void)state;
	start(&ranks[0], 0, 3);
	do
		assert_int_equal(-twr_rendezvous(domain, &team, &job, 1, 3, 50), ETIMEDOUT);
	while (!strstr(twr_last_error(), "rank 2 of 3"));
	start(&ranks[1], 1, 3);
	start(&ranks[2], 2, 3);
	for (int i = 0; i < 3; i++)
		finish(&ranks[i]);
}

static void bad_arguments(void **state)
{
	char name[TWR_MAX_JOB_NAME + 2] = { 0 };
	struct twr_job_key key;
	struct twr_team team;

	(void)state;
	assert_refused(twr_job_key(&key, name, NULL), EINVAL, "name");
	assert_refused(twr_job_key(&key, "job", name), EINVAL, "secret");
	memset(name, 'x', TWR_MAX_JOB_NAME + 1);
	assert_refused(twr_job_key(&key, name, NULL), EINVAL, "name");
	assert_refused(twr_job_key(&key, "job", name), EINVAL, "secret");
	assert_refused(twr_rendezvous(domain, &team, &job, 2, 2, 0), EINVAL, "no rank 2");
	assert_refused(twr_rendezvous(domain, &team, &job, 0, 17, 0), EINVAL, "not 17");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_pair_shares_a_secret_of_its_own),
		cmocka_unit_test(a_second_claim_is_refused_until_the_first_is_closed),
		cmocka_unit_test(a_secret_makes_another_job_of_a_name),
		cmocka_unit_test(a_forked_child_does_not_keep_the_claim),
		cmocka_unit_test(ranks_that_disagree_on_the_size_both_fail),
		cmocka_unit_test(a_time_out_names_who_is_missing),
		cmocka_unit_test(a_rank_that_gave_up_can_come_again),
		cmocka_unit_test(bad_arguments),
	};
	char name[32];
	int failures;

	snprintf(name, sizeof(name), "rendezvous test %d", getpid());
	if (twr_job_key(&job, name, NULL) || twr_domain_open(&domain, TWR_BACKEND_LOCAL))
		return 1;
	failures = cmocka_run_group_tests(tests, NULL, NULL);
	return twr_domain_close(domain) || failures;
}
