// SPDX-License-Identifier: MIT
/* A machine on which memory that CUDA holds cannot be pinned. The linker replaces CUDA's part. */
#include "base/error.h"
#include "lib/backend.h"
#include "test.h"

static void *held; /* by CUDA */
static unsigned int pins, registrations;
static bool cuda_refuses;

int __wrap_twr_cuda_host_register(void *address, void **gpu_address, size_t length);
void __wrap_twr_cuda_host_unregister(void *address);

int __wrap_twr_cuda_host_register(void *address, void **gpu_address, size_t length)
{
	(void)length;
	if (cuda_refuses && pins)
		return twr_fail(-EIO, "CUDA refuses");
	*gpu_address = held = address;
	registrations++;
	return 0;
}

void __wrap_twr_cuda_host_unregister(void *address)
{
	assert_ptr_equal(address, held);
	held = NULL;
	registrations--;
}

static int call(void *context, unsigned long number, void *arg)
{
	uint64_t address = number == TWR_IOC_REGION_ADD ? ((struct twr_ioc_region *)arg)->address :
			   number == TWR_IOC_RING_ADD	? ((struct twr_ioc_ring *)arg)->address :
							  0;

	if (address && address == (uintptr_t)held)
		return -ENOMEM;
	pins += address != 0;
	pins -= number == TWR_IOC_REGION_REMOVE || number == TWR_IOC_RING_REMOVE;
	return twr_local_backend.call(context, number, arg);
}

static int open_domain(void **state)
{
	static struct twr_backend_ops backend;

	backend = twr_local_backend;
	backend.call = call;
	cuda_refuses = false;
	return twr_domain_open_on((struct twr_domain **)state, &backend, NULL);
}

static int close_domain(void **state)
{
	return pins || registrations || twr_domain_close(*state);
}

static void a_region_is_pinned_first(void **state)
{
	struct twr_region_info info = { .size = sizeof(info) };
	struct twr_region *region;

	assert_ok(twr_region_alloc(*state, &region, 4096, TWR_REGION_GPU));
	assert_ok(twr_region_query(region, &info));
	assert_non_null(held);
	assert_ptr_equal(info.gpu_address, held);
	assert_ok(twr_region_remove(region));
}

static void a_ring_is_pinned_first(void **state)
{
	struct twr_ring_view view;
	struct twr_ring *ring;

	assert_ok(twr_ring_create(*state, &ring, 1, 8, TWR_RING_GPU));
	assert_ok(twr_ring_query(ring, NULL, &view));
	assert_ptr_equal(view.header, held);
	assert_ok(twr_ring_destroy(ring));
}

static void nothing_stays_if_cuda_then_refuses(void **state)
{
	struct twr_region *region;
	struct twr_ring *ring;

	cuda_refuses = true;
	assert_refused(twr_region_alloc(*state, &region, 4096, TWR_REGION_GPU), EIO,
		       "CUDA refuses");
	assert_refused(twr_ring_create(*state, &ring, 1, 8, TWR_RING_GPU), EIO, "CUDA refuses");
	assert_null(region);
	assert_null(ring);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_region_is_pinned_first, open_domain,
						close_domain),
		cmocka_unit_test_setup_teardown(a_ring_is_pinned_first, open_domain, close_domain),
		cmocka_unit_test_setup_teardown(nothing_stays_if_cuda_then_refuses, open_domain,
						close_domain),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
