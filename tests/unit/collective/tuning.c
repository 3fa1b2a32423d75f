// SPDX-License-Identifier: MIT
/* The file of measured constants, and the ranks' agreeing on one. */
#include "collective/tuning.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../lib/test.h"
#include "collective/core/communicator.h"

#define REST "step_ns 2\nhop_ns 3\nput_ns 4\nlink_mbit_s 5\nnode_mbit_s 6\ncopy_mbit_s 7\n"

static char folder[] = "/tmp/twinrail-tuning-XXXXXX", path[PATH_MAX];

static void a_file_reads_the_same_however_it_was_typed(void **state)
{
	struct twr_costs plain, odd;

	(void)state;
	assert_ok(twr_tuning_parse(&plain, "twinrail-tuning 1\ncall_ns 1\n" REST, "f"));
	assert_ok(twr_tuning_parse(
		&odd,
		"\xef\xbb\xbf# mine\r\n\r\n Twinrail-Tuning\t1 \r\nlater 9\n" REST "CALL_NS  1",
		"f"));
	assert_memory_equal(&plain, &odd, sizeof(plain));
	assert_int_equal(plain.copy_mbit_s, 7);
}

static void a_bad_file_is_named(void **state)
{
	struct twr_costs costs;

	(void)state;
	assert_refused(twr_tuning_parse(&costs, "twinrail-tuning 2\n!", "f"), EPROTONOSUPPORT,
		       "f has format version 2");
	assert_refused(twr_tuning_parse(&costs, "call_ns 1\n", "f"), EBADMSG, "line 1");
	assert_refused(twr_tuning_parse(&costs, "twinrail-tuning 1\n\ncall_ns -1\n", "f"), EBADMSG,
		       "line 3");
	assert_refused(
		twr_tuning_parse(&costs, "twinrail-tuning 1\ncall_ns 4294967297\n" REST, "f"),
		EBADMSG, "call_ns");
	assert_refused(twr_tuning_parse(&costs, "", "f"), EBADMSG, "--tune");
}

static void the_last_releases_file_opens_whole(void **state)
{
	const struct twr_costs saved = { 1766684883,
					 1100,
					 2200,
					 3300,
					 440,
					 105000,
					 196000,
					 77000,
					 .tagged_bytes = TWR_TAGGED_BYTES,
					 .pack_mbit_s = TWR_GPU_PACK_MBIT_S };
	struct twr_costs loaded;

	(void)state;
	setenv("TWINRAIL_TUNING", STORED "/tuning", 1);
	assert_ok(twr_tuning_load(&loaded, false));
	setenv("TWINRAIL_TUNING", path, 1);
	assert_memory_equal(&loaded, &saved, sizeof(saved));
}

static void a_saved_file_loads_and_a_newer_format_is_kept(void **state)
{
	struct twr_costs costs = twr_spark_costs, loaded;
	char text[TWR_TUNING_SIZE];
	FILE *file;

	(void)state;
	assert_ok(twr_tuning_load(&loaded, false));
	assert_memory_equal(&loaded, &costs, sizeof(costs));
	costs.measured = 1234;
	costs.step_ns = 77;
	assert_ok(twr_tuning_save(&costs, false, path));
	assert_ok(twr_tuning_load(&loaded, false));
	assert_memory_equal(&loaded, &costs, sizeof(costs));
	costs.step_ns++;
	twr_tuning_format(text, &costs, ',');
	setenv(TWR_COSTS_VARIABLE, text, 1);
	assert_ok(twr_tuning_load(&loaded, false));
	assert_memory_equal(&loaded, &costs, sizeof(costs));
	unsetenv(TWR_COSTS_VARIABLE);
	file = fopen(path, "w");
	fputs("twinrail-tuning 9\n", file);
	fclose(file);
	assert_refused(twr_tuning_save(&costs, false, path), EPROTONOSUPPORT, "version 9");
	assert_refused(twr_tuning_load(&loaded, false), EPROTONOSUPPORT, "version 9");
	assert_int_equal(unlink(path), 0);
}

static void only_local_ranks_follow_a_shaped_wire(void **state)
{
	struct twr_costs shaped = twr_local_costs, loaded;

	(void)state;
	shaped.link_mbit_s = shaped.node_mbit_s = 40000;
	shaped.step_ns += 7000;
	shaped.hop_ns += 7000;
	setenv("TWINRAIL_LOCAL_WIRE", "40000,7", 1);
	assert_ok(twr_tuning_load(&loaded, true));
	assert_memory_equal(&loaded, &shaped, sizeof(shaped));
	assert_ok(twr_tuning_load(&loaded, false));
	assert_memory_equal(&loaded, &twr_spark_costs, sizeof(loaded));
	unsetenv("TWINRAIL_LOCAL_WIRE");
}

static void *join(void *comm)
{
	return twr_comm_join(comm, folder, NULL, PATIENCE_MS) ? NULL : comm;
}

static void all_ranks_take_the_newest_measurement(void **state)
{
	static const uint64_t measured[] = { 5, 0, 9, 7 };
	struct twr_comm_options options = { sizeof(options), TWR_COMM_HOST_ONLY,
					    .backend = TWR_BACKEND_LOCAL };
	struct twr_comm *comms[4];
	pthread_t threads[4];
	uint16_t near[4];

	(void)state;
	twr_topology_cable(near, TWR_CABLING_LINE, NULL, 4);
	for (int rank = 0; rank < 4; rank++) {
		struct twr_costs costs = twr_spark_costs;

		costs.measured = measured[rank];
		costs.step_ns = 100 + rank;
		assert_ok(twr_tuning_save(&costs, true, path));
		assert_ok(twr_comm_prepare(&comms[rank], rank, 4, &options));
		twr_comm_assume(comms[rank], near);
		assert_int_equal(pthread_create(&threads[rank], NULL, join, comms[rank]), 0);
	}
	for (int rank = 0; rank < 4; rank++) {
		void *joined;

		pthread_join(threads[rank], &joined);
		assert_non_null(joined);
		assert_int_equal(comms[rank]->planner->model.step_ns, 102);
		assert_int_equal(comms[rank]->connected, near[rank]);
		twr_comm_destroy(comms[rank]);
	}
	assert_int_equal(unlink(path), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_file_reads_the_same_however_it_was_typed),
		cmocka_unit_test(a_bad_file_is_named),
		cmocka_unit_test(the_last_releases_file_opens_whole),
		cmocka_unit_test(a_saved_file_loads_and_a_newer_format_is_kept),
		cmocka_unit_test(only_local_ranks_follow_a_shaped_wire),
		cmocka_unit_test(all_ranks_take_the_newest_measurement),
	};
	int failed;

	if (!mkdtemp(folder))
		return 1;
	snprintf(path, sizeof(path), "%s/tuning", folder);
	setenv("TWINRAIL_TUNING", path, 1);
	failed = cmocka_run_group_tests(tests, NULL, NULL);
	rmdir(folder);
	return failed;
}
