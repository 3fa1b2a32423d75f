/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * All that the engine takes from its surroundings: types, byte order and barriers.
 *
 * The other side of a ring may be a GPU, which on Arm is outside the CPUs' inner shareable
 * domain. So these are the barriers for devices, not the cheaper ones between CPUs.
 *
 * twr_acquire_doorbell(): reads of requests and data come after the read of the doorbell. Pairs
 *	with the producer's release before it rings.
 * twr_acquire_signal(): whatever follows, the post that makes a NIC read the data too, comes after
 *	the read of a signal. Pairs with the NIC's writing of the data before the signal.
 * twr_release_to_ring(): earlier stores to the ring are visible before later ones. Pairs with
 *	the reader's acquire after it reads a done counter, a status word or the fault.
 * twr_fence_before_sleep(): the store of TWR_RING_ASLEEP is visible before doorbells are read
 *	again. Pairs with the producer's full barrier between ringing and reading the flag.
 */
#ifndef TWR_ENGINE_PORT_H
#define TWR_ENGINE_PORT_H

#ifdef __KERNEL__

#include <asm/barrier.h>
#include <asm/byteorder.h>
#include <linux/build_bug.h>
#include <linux/compiler.h>
#include <linux/container_of.h>
#include <linux/errno.h>
#include <linux/string.h>
#include <linux/types.h>

#define twr_acquire_doorbell() dma_rmb()
#define twr_acquire_signal() dma_rmb()
#define twr_release_to_ring() dma_wmb()
#define twr_fence_before_sleep() mb() /* pairs as told above */

#else

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s64 s64;

#ifndef container_of
#define container_of(ptr, type, member) ((type *)((char *)(ptr) - (offsetof(type, member))))
#endif
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define READ_ONCE(x) __atomic_load_n(&(x), __ATOMIC_RELAXED)
#define WRITE_ONCE(x, value) __atomic_store_n(&(x), (value), __ATOMIC_RELAXED)

#define cpu_to_le16(x) htole16(x)
#define cpu_to_le32(x) htole32(x)
#define cpu_to_le64(x) htole64(x)
#define le16_to_cpu(x) le16toh(x)
#define le32_to_cpu(x) le32toh(x)
#define le64_to_cpu(x) le64toh(x)

#ifdef __aarch64__
#define twr_dmb(kind) ({ __asm__ volatile("dmb " kind ::: "memory"); })
#define twr_acquire_doorbell() twr_dmb("oshld")
#define twr_acquire_signal() twr_dmb("oshld")
#define twr_release_to_ring() twr_dmb("oshst")
#define twr_fence_before_sleep() twr_dmb("osh")
#else
#define twr_acquire_doorbell() __atomic_thread_fence(__ATOMIC_ACQUIRE)
#define twr_acquire_signal() __atomic_thread_fence(__ATOMIC_ACQUIRE)
#define twr_release_to_ring() __atomic_thread_fence(__ATOMIC_RELEASE)
#define twr_fence_before_sleep() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#endif

#endif /* __KERNEL__ */

#endif /* TWR_ENGINE_PORT_H */
