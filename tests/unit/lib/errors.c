// SPDX-License-Identifier: MIT
/* The errors whose causes cannot be arranged on this machine. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "gpu/pinning.h"
#include "lib/backend.h"
#include "lib/fault.h"
#include "test.h"

static void kernel_7_0_fault_needs_all_its_signs(void **state)
{
	static const struct {
		const char *release;
		int64_t total, free;
		const char *cmdline;
		bool broken;
	} machines[] = {
		{ "7.0.0-1009-nvidia", 0, 4194304, "ro quiet\n", true },
		{ "7.0.0-14-generic", 32768, 9750000, "", true },
		{ "7.1", 0, 4, "", true },
		{ "7.0.3", 0, 4, "kho=on nokho=off kho=offline\n", true },
		{ "7.0.3", 0, 4, "kho=off kho=on", true },
		{ "7.0.3", 0, 4, "ro kho=off\n", false },
		{ "7.0.3", 0, 4, "kho=0 ro\n", false },
		{ "6.17.0", 0, 4, "", false },
		{ "7.0.3", 131072, 131072, "", false },
		{ "7.0.3", 0, 0, "", false },
		{ "7.0.3", -1, 4, "", false },
	};

	(void)state;
	for (size_t i = 0; i < sizeof(machines) / sizeof(machines[0]); i++)
		if (twr_pinning_broken(machines[i].release, machines[i].total, machines[i].free,
				       twr_kho_is_off(machines[i].cmdline)) != machines[i].broken)
			fail_msg("machine %zu", i);
}

static void memlock_gives_numbers_and_a_cure(void **state)
{
	struct rlimit limit;

	getrlimit(RLIMIT_MEMLOCK, &limit);
	limit.rlim_cur = 32768;
	assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
	assert_refused(twr_pinning_explain(-EDQUOT, state, 123456), EDQUOT, "123456 bytes");
	assert_holds(twr_last_error(), "limit is 32 KiB");
	assert_holds(twr_last_error(), "ulimit -l");
}

static int describe(uint32_t fault, uint64_t reason)
{
	struct twr_ring_header header = { .fault = fault,
					  .fault_doorbell = 3,
					  .fault_request = 44 };
	struct twr_ioc_query query = {
		.status = TWR_CHANNEL_FAILED | fault << 8,
		.reason = reason,
		.rails = { { .id = 2, .device = "half-a" }, { .id = 3, .device = "half-b" } },
	};

	return twr_fail_channel("spark7", &query, &header);
}

static void every_fault_has_words_of_its_own(void **state)
{
	static const uint32_t ranges[][2] = {
		{ TWR_FAULT_DOORBELL, TWR_FAULT_ABORTED },
		{ TWR_FAULT_PEER_DIED, TWR_FAULT_NO_ANSWER },
		{ TWR_FAULT_NO_RAIL, TWR_FAULT_NIC_REMOVED },
	};
	char said[32][512];
	size_t count = 0;

	(void)state;
	for (size_t i = 0; i < sizeof(ranges) / sizeof(ranges[0]); i++) {
		for (uint32_t fault = ranges[i][0]; fault <= ranges[i][1]; fault++) {
			int error = describe(fault, TWR_FAULT_REQUEST);

			/* Those two invite another try, and a fault is for good. */
			assert_true(error < 0 && error != -ETIMEDOUT && error != -EAGAIN);
			assert_holds(twr_last_error(), "node spark7");
			assert_null(strstr(twr_last_error(), "newer than this library"));
			for (size_t j = 0; j < count; j++)
				assert_string_not_equal(said[j], twr_last_error());
			snprintf(said[count++], sizeof(said[0]), "%s", twr_last_error());
		}
	}
}

static void faults_name_their_cause(void **state)
{
	(void)state;
	assert_refused(describe(TWR_FAULT_DST_RANGE, 0), ERANGE, "(doorbell 3, request 44)");
	assert_refused(describe(TWR_FAULT_RAIL_TIMEOUT, 3), ENOLINK, "(rail 3, device half-b)");
	assert_refused(describe(TWR_FAULT_NIC_REMOVED, 2), ENODEV, "(rail 2, device half-a)");
	assert_refused(describe(TWR_FAULT_RAIL_ERROR, TWR_NO_RAIL), EIO, "broke; check the cable");
	assert_refused(describe(TWR_FAULT_VERSION, 9), EPROTONOSUPPORT, "wire version 9");
	assert_refused(describe(TWR_FAULT_PEER_FAILED, TWR_FAULT_NIC_REMOVED), EREMOTEIO,
		       "removed");
	assert_refused(describe(TWR_FAULT_PEER_FAILED, UINT64_MAX), EREMOTEIO, "newer");
	assert_refused(describe(200, 0), EIO, "newer than this library");
}

static int open_nothing(void **context, void *argument)
{
	*context = argument;
	return 0;
}

static void count_close(void *context)
{
	++*(int *)context;
}

static int speak_version_7(void *context, unsigned long number, void *arg)
{
	(void)context;
	assert_int_equal(number, TWR_IOC_HELLO);
	((struct twr_ioc_hello *)arg)->version = 7;
	return -EPROTONOSUPPORT;
}

static void a_version_mismatch_names_both(void **state)
{
	static const struct twr_backend_ops later = {
		.name = "kernel",
		.open = open_nothing,
		.close = count_close,
		.call = speak_version_7,
	};
	struct twr_domain *domain;
	int closes = 0;

	(void)state;
	assert_refused(twr_domain_open_on(&domain, &later, &closes), EPROTONOSUPPORT,
		       "ABI version 1 and the kernel backend speaks version 7");
	assert_int_equal(closes, 1);
}

static void the_environment_chooses_a_backend(void **state)
{
	struct twr_domain *domain;
	const char *name;

	(void)state;
	setenv("TWINRAIL_BACKEND", "pigeon", 1);
	assert_refused(twr_domain_open(&domain, TWR_BACKEND_AUTO), EINVAL, "TWINRAIL_BACKEND");
	assert_refused(twr_domain_open(&domain, 99), EINVAL, "99");
	setenv("TWINRAIL_BACKEND", "local", 1);
	assert_ok(twr_domain_open(&domain, TWR_BACKEND_AUTO));
	assert_ok(twr_domain_backend(domain, &name));
	assert_string_equal(name, "local");
	assert_ok(twr_domain_close(domain));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kernel_7_0_fault_needs_all_its_signs),
		cmocka_unit_test(memlock_gives_numbers_and_a_cure),
		cmocka_unit_test(every_fault_has_words_of_its_own),
		cmocka_unit_test(faults_name_their_cause),
		cmocka_unit_test(a_version_mismatch_names_both),
		cmocka_unit_test(the_environment_chooses_a_backend),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
