// SPDX-License-Identifier: MIT
/* GPU memory is refused by name. The linker replaces the one question that the driver is asked. */
#include "gpu/pinning.h"
#include "test.h"

static char on_the_gpu[64];

bool __wrap_twr_cuda_is_device_pointer(const void *address);

bool __wrap_twr_cuda_is_device_pointer(const void *address)
{
	return address == on_the_gpu;
}

static void the_local_backend_refuses_it(void **state)
{
	struct twr_domain *domain;
	struct twr_region *region;

	(void)state;
	assert_ok(twr_domain_open(&domain, TWR_BACKEND_LOCAL));
	assert_refused(twr_region_add(domain, &region, on_the_gpu, 8, 0), EFAULT, "cudaMalloc");
	assert_ok(twr_region_add(domain, &region, on_the_gpu + 8, 8, 0));
	assert_ok(twr_domain_close(domain));
}

/* A large tensor meets the memlock limit first, and raising that would not help. */
static void it_is_the_cause_whatever_the_module_said(void **state)
{
	(void)state;
	assert_refused(twr_pinning_explain(-EDQUOT, on_the_gpu, 8), EFAULT, "cudaMalloc");
	assert_refused(twr_pinning_explain(-ENOMEM, on_the_gpu, 8), EFAULT, "cudaMalloc");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_local_backend_refuses_it),
		cmocka_unit_test(it_is_the_cause_whatever_the_module_said),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
