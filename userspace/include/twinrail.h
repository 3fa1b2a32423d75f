/* SPDX-License-Identifier: MIT */
/*
 * libtwinrail: collectives, and the channels under them. Link with -ltwinrail.
 *
 * Every call returns 0 or -errno, and twr_last_error() then says what went wrong.
 * A struct that begins with @size may grow: zero it, and set @size to its sizeof.
 */
#ifndef TWINRAIL_H
#define TWINRAIL_H

#include <stddef.h>
#include <stdint.h>

#include "twinrail_ioctl.h"

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* This thread's last failure, in words. Valid until its next failing call. */
const char *twr_last_error(void);

/* The library's release, as "major.minor.patch". */
const char *twr_version(void);

enum twr_backend {
	TWR_BACKEND_AUTO = 0, /* what $TWINRAIL_BACKEND names, else the kernel */
	TWR_BACKEND_KERNEL = 1, /* between nodes, through twinrail.ko */
	TWR_BACKEND_LOCAL = 2, /* between one user's threads or processes on this machine */
};

/* Communicators */

struct twr_comm;

enum twr_type {
	TWR_BF16 = 1,
	TWR_F16 = 2,
	TWR_F32 = 3,
};

enum twr_reduction {
	TWR_SUM = 1,
};

/* In place of a CUDA stream: the buffers are ordinary memory, and the call blocks. */
#define TWR_HOST ((void *)-1)

/* Leave CUDA alone. Every call on the communicator must then pass TWR_HOST. */
#define TWR_COMM_HOST_ONLY 1U

struct twr_comm_options {
	uint32_t size;
	uint32_t flags; /* TWR_COMM_* */
	uint32_t backend; /* enum twr_backend */
	uint32_t timeout_ms; /* for a rank that is alive but late; 0 means 15 minutes */
	const char *algo; /* NULL chooses by size; all ranks must agree */
};

/* Waits until all @ranks have called it with the same @job. @options may be NULL. */
int twr_comm_create(struct twr_comm **comm, const char *job, int rank, int ranks,
		    const struct twr_comm_options *options);
int twr_comm_destroy(struct twr_comm *comm);

/* The communicator's sticky failure, if any. Work on a stream or in a graph reports only here. */
int twr_comm_check(struct twr_comm *comm);

/* @stream is a CUDA stream or TWR_HOST. @out may be @in. */
int twr_all_reduce(struct twr_comm *comm, const void *in, void *out, size_t count,
		   enum twr_type type, enum twr_reduction reduction, void *stream);
/* @out gets every rank's @count elements, in rank order. @in may be this rank's part of it. */
int twr_all_gather(struct twr_comm *comm, const void *in, void *out, size_t count,
		   enum twr_type type, void *stream);

/* Domains: what regions, rings and channels belong to */

struct twr_domain;

int twr_domain_open(struct twr_domain **domain, enum twr_backend backend);
/* Also closes its channels in good order, and removes its rings and regions. */
int twr_domain_close(struct twr_domain *domain);
/* "kernel" or "local". */
int twr_domain_backend(const struct twr_domain *domain, const char **name);

/* Regions */

struct twr_region;

/* For twr_region_alloc(), beside TWR_REGION_REMOTE: the current CUDA context can reach it too. */
#define TWR_REGION_GPU (1U << 16)

struct twr_region_info {
	uint32_t size;
	uint32_t handle; /* for a request's src_region */
	void *address;
	void *gpu_address; /* with TWR_REGION_GPU */
	size_t length;
};

/* Pins the caller's memory, which must stay mapped until the region is removed. */
int twr_region_add(struct twr_domain *domain, struct twr_region **region, void *address,
		   size_t length, unsigned int flags);
/* Allocates zeroed memory of the kind that the backend needs, and pins it. */
int twr_region_alloc(struct twr_domain *domain, struct twr_region **region, size_t length,
		     unsigned int flags);
int twr_region_query(const struct twr_region *region, struct twr_region_info *info);
/* Frees the memory too, if the library allocated it. */
int twr_region_remove(struct twr_region *region);

/* Rings */

struct twr_ring;

/* A ring as a producer sees it; twinrail_ring.h has the rules. Pass it to a kernel by value. */
struct twr_ring_view {
	struct twr_ring_header *header;
	uint32_t *status;
	uint32_t *doorbells;
	uint32_t *done;
	struct twr_request *requests;
	uint32_t doorbell_count;
	uint32_t depth;
};

/* @flags: TWR_RING_GPU lets kernels of the current CUDA context ring it too. */
int twr_ring_create(struct twr_domain *domain, struct twr_ring **ring, unsigned int doorbells,
		    unsigned int depth, unsigned int flags);
/* Either may be NULL. @gpu needs TWR_RING_GPU. */
int twr_ring_query(const struct twr_ring *ring, struct twr_ring_view *host,
		   struct twr_ring_view *gpu);
int twr_ring_destroy(struct twr_ring *ring);

/*
 * Queues @count requests and rings @doorbell once. Never waits, and makes no system call while
 * the poller is awake. -EAGAIN, with nothing queued, if there is no room for them all.
 * A doorbell is for one thread at a time.
 */
int twr_put(struct twr_ring *ring, unsigned int doorbell, const struct twr_request *requests,
	    unsigned int count);
/*
 * Waits until at most @pending of @doorbell's requests are not done; their sources are then free.
 * A negative @timeout_ms waits for ever, and zero only looks, here and below.
 */
int twr_ring_flush(struct twr_ring *ring, unsigned int doorbell, unsigned int pending,
		   int timeout_ms);

/* Channels */

struct twr_channel;

struct twr_channel_options {
	uint32_t size;
	uint32_t flags; /* TWR_OPEN_* */
	uint32_t rails; /* a mask of rail ids, such as TWR_RAILS_HALF_A; 0 means any */
};

struct twr_channel_info {
	uint32_t size;
	uint32_t handle; /* for a request's channel */
	uint32_t status_index; /* its word in the ring's status array */
	uint32_t status;
	uint64_t reason; /* see enum twr_fault */
	uint64_t tx_bytes[TWR_CHANNEL_RAILS];
	uint32_t rails; /* how many it uses */
};

/*
 * Opens this end, and does not wait. The other end names this node and gives the same @secret.
 * The local backend uses @peer only in messages. @options may be NULL.
 */
int twr_channel_open(struct twr_ring *ring, struct twr_channel **channel, const char *peer,
		     const uint8_t secret[TWR_SECRET_SIZE],
		     const struct twr_channel_options *options);
/* Waits for the other end. */
int twr_channel_connect(struct twr_channel *channel, int timeout_ms);
/* Lets the peer put into @region as @slot, or withdraws it for NULL. Waits for its engine. */
int twr_channel_export(struct twr_channel *channel, unsigned int slot, struct twr_region *region);
/* Waits until the peer has exported a region as @slot. @length may be NULL. */
int twr_channel_import(struct twr_channel *channel, unsigned int slot, size_t *length,
		       int timeout_ms);
/* Waits until a put of @channel's peer has set @signal to @value; its data can then be read. */
int twr_signal_wait(struct twr_channel *channel, const struct twr_signal *signal, uint64_t value,
		    int timeout_ms);
int twr_channel_query(struct twr_channel *channel, struct twr_channel_info *info);
/* 0 until the channel has ended; then the error that says why. */
int twr_channel_check(struct twr_channel *channel);
/* Lets the puts already rung finish first. */
int twr_channel_close(struct twr_channel *channel);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif /* TWINRAIL_H */
