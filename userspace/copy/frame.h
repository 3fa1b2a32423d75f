/* SPDX-License-Identifier: MIT */
/* Frames: how they cross the rails, and how they pass between the network's thread and the disk's. */
#ifndef TWR_COPY_FRAME_H
#define TWR_COPY_FRAME_H

#include <pthread.h>
#include <twinrail.h>
#include <xxhash.h>

/* These pick the widest vectors that the CPU has. */
#ifdef TWR_XXH_DISPATCH
#include <xxh_x86dispatch.h>
#endif

#include "protocol.h"

#define TWR_FRAME_DATA (4 * TWR_COPY_BLOCK)
#define TWR_FRAME_ROWS 256
#define TWR_FRAME_SIZE (TWR_FRAME_DATA + TWR_FRAME_ROWS * sizeof(struct twr_copy_row))
#define TWR_COPY_WORKERS 8

struct twr_copy_frame {
	uint64_t number;
	enum twr_frame_kind kind;
	uint32_t data; /* the bytes of blocks, which come first and have hashes of their own */
	uint32_t length;
	uint64_t hash; /* of the rest */

	/* These do not travel. */
	uint8_t *bytes;
	uint64_t covers; /* of the files' bytes, with those that need not be sent */
};

/*
 * Waits for the other ranks. This wait and later ones end, and fail, once @interrupted says so.
 * The caller destroys *@comm either way. It is NULL if this node could not even begin.
 */
int twr_frame_join(struct twr_comm **comm, const struct twr_copy_order *order,
		   int (*interrupted)(void));
/*
 * Rank 0 gives @frame, and the others get it; -EBADMSG if it was damaged. A broadcast that fails
 * spoils its output, so rank 0 passes @spare room for that, and the others NULL.
 */
int twr_frame_broadcast(struct twr_comm *comm, struct twr_copy_frame *frame, uint8_t *spare);
/* Room for a frame's bytes, aligned for the disk. The caller frees it. */
uint8_t *twr_frame_room(void);

/* Each queue is a pipe of pointers, so that a thread can poll it beside ssh. */
struct twr_frame_pool {
	int empty[2], full[2];
	struct twr_copy_frame frames[TWR_COPY_WORKERS + 2];
	pthread_t threads[TWR_COPY_WORKERS];
	unsigned int workers;
};

/* There is a worker for each core, or just one if frames must stay @in_order. Failure is fatal. */
void twr_pool_fill(struct twr_frame_pool *pool, bool in_order);
void twr_pool_start(struct twr_frame_pool *pool, void *(*work)(void *), void *context);
void twr_pool_put(const int queue[2], struct twr_copy_frame *frame);
struct twr_copy_frame *twr_pool_get(const int queue[2]);

#endif /* TWR_COPY_FRAME_H */
