/* SPDX-License-Identifier: MIT */
/* The GPU executor. Needs no CUDA header. All but the first call need comm->gpu. */
#ifndef TWR_COLLECTIVE_CUDA_EXECUTOR_H
#define TWR_COLLECTIVE_CUDA_EXECUTOR_H

#include <stdint.h>

#include "collective/core/comm.h"

struct twr_call_span;
struct twr_flows;
struct twr_work;

/* Loads the kernels into the current context. Sets comm->gpu, even if it then fails. */
int twr_gpu_create(struct twr_comm *comm);
/* Once comm->wire and comm->planner are final. Joining took steps on the CPU. */
int twr_gpu_joined(struct twr_comm *comm);
/* Waits for the calls made outside graphs. */
void twr_gpu_finish(struct twr_comm *comm);
void twr_gpu_destroy(struct twr_comm *comm);

/* Launches @work and the rest of its batch, even on a failed communicator, to poison the output. */
int twr_gpu_run(struct twr_comm *comm, const struct twr_work *work, void *stream);
/* The same for messages. */
int twr_gpu_flow(struct twr_comm *comm, const struct twr_flows *flows, void *stream);
/* Device memory for the counts of an uneven all-to-all or the ballots of a fusion, as large as comm->rows. */
uint64_t *twr_gpu_rows(struct twr_comm *comm);

/* As twr_comm_captured(). */
void twr_gpu_learn(struct twr_comm *comm, void *graph);
/* For the monitor: tunes the prefetching by the latest spans. */
struct twr_prefetch_state twr_gpu_observe(struct twr_comm *comm, const struct twr_call_span *spans,
					  unsigned int count);

/*
 * Around a call on the CPU: brings comm->counters up to date, and later the GPU's copy. If either
 * cannot, it fails the communicator.
 */
void twr_gpu_lend_lanes(struct twr_comm *comm);
void twr_gpu_return_lanes(struct twr_comm *comm);

#endif /* TWR_COLLECTIVE_CUDA_EXECUTOR_H */
