/* SPDX-License-Identifier: MIT */
/*
 * Puts from inside your own CUDA kernel. twinrail_ring.h has the rules.
 *
 * Create the ring with TWR_RING_GPU and the regions with TWR_REGION_GPU, and pass the kernel the
 * GPU's view of the ring and the regions' GPU addresses. Each function is for one thread:
 *
 *	write the data into the source region;
 *	if (threadIdx.x == 0)
 *		twr_device_write(ring, doorbell, n, request);
 *	__syncthreads();
 *	if (threadIdx.x == 0) {
 *		twr_device_ring(ring, doorbell, n + 1);
 *		result = twr_device_wait(ring, status_index, signal, value, timeout_ms);
 *	}
 *	__syncthreads();
 *	read what arrived, but not through __ldg() or a const __restrict__ pointer;
 *
 * For a graph's replay to work, keep n and the signal's value in device memory.
 */
#ifndef TWINRAIL_DEVICE_CUH
#define TWINRAIL_DEVICE_CUH

#include <errno.h>

#include "twinrail.h"

static_assert(TWR_CHANNEL_RAILS == 2, "one 16-byte load reads a whole signal");

/* Polls between looks at the status and the clock, since each look is a trip to host memory. */
#define TWR_DEVICE_POLLS 64U

/* Writes @doorbell's request @number, counted from zero. The engine does not see it yet. */
static __device__ __forceinline__ void twr_device_write(const twr_ring_view &ring,
							uint32_t doorbell, uint32_t number,
							const twr_request &request)
{
	uint32_t slot = doorbell * ring.depth + (number & (ring.depth - 1));
	uint4 words[sizeof(request) / sizeof(uint4)];

	memcpy(words, &request, sizeof(request));
#pragma unroll
	for (unsigned int i = 0; i < sizeof(request) / sizeof(uint4); i++)
		__stwb(reinterpret_cast<uint4 *>(&ring.requests[slot]) + i, words[i]);
}

/*
 * Submits @doorbell's requests below @count. The release pairs with the engine's read of the
 * doorbell. It covers this thread's writes, and those of threads that met it at a barrier since.
 * The release costs a microsecond across PCIe, but results are wrong without it.
 */
static __device__ __forceinline__ void twr_device_ring(const twr_ring_view &ring, uint32_t doorbell,
						       uint32_t count)
{
	asm volatile("st.release.sys.global.u32 [%0], %1;"
		     :
		     : "l"(&ring.doorbells[doorbell]), "r"(count)
		     : "memory");
}

/*
 * Whether a put has arrived whose value equals @value in the bits of @mask; *@seen gets all of it.
 * The acquire pairs with each rail's writing its word after its data.
 */
static __device__ __forceinline__ bool twr_device_test(const twr_signal *signal, uint64_t value,
						       uint64_t mask = ~0ULL,
						       uint64_t *seen = nullptr)
{
	uint64_t first, second;

	asm volatile("ld.acquire.sys.global.v2.u64 {%0, %1}, [%2];"
		     : "=l"(first), "=l"(second)
		     : "l"(signal)
		     : "memory");
	if (seen)
		*seen = first;
	return first == second && !((first ^ value) & mask);
}

/* A channel's status word. The acquire pairs with the engine's writing it after the last put. */
static __device__ __forceinline__ uint32_t twr_device_status(const twr_ring_view &ring,
							     uint32_t status_index)
{
	uint32_t status;

	asm volatile("ld.acquire.sys.global.u32 %0, [%1];"
		     : "=r"(status)
		     : "l"(&ring.status[status_index])
		     : "memory");
	return status;
}

static __device__ __forceinline__ uint64_t twr_device_now_ns()
{
	uint64_t now;

	asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
	return now;
}

/* Waits for @signal to hold @value: 0, -EPIPE if the channel ended first, or -ETIMEDOUT. */
static __device__ __forceinline__ int twr_device_wait(const twr_ring_view &ring,
						      uint32_t status_index,
						      const twr_signal *signal, uint64_t value,
						      uint32_t timeout_ms)
{
	uint64_t deadline = twr_device_now_ns() + timeout_ms * 1000000ULL;

	for (uint32_t polls = 1; !twr_device_test(signal, value); polls++) {
		if (polls % TWR_DEVICE_POLLS)
			continue;
		if (TWR_STATUS_ENDED(twr_device_status(ring, status_index)))
			return twr_device_test(signal, value) ? 0 : -EPIPE;
		if (twr_device_now_ns() > deadline)
			return -ETIMEDOUT;
	}
	return 0;
}

#endif /* TWINRAIL_DEVICE_CUH */
