/* SPDX-License-Identifier: MIT */
/* The GPU executor. Needs no CUDA header. All but the first call need comm->gpu. */
#ifndef TWR_CUDA_EXECUTOR_H
#define TWR_CUDA_EXECUTOR_H

struct twr_comm;
struct twr_work;

/* Loads the kernels into the current context. Sets comm->gpu, even if it then fails. */
int twr_gpu_create(struct twr_comm *comm);
/* Waits for the calls made outside graphs. */
void twr_gpu_finish(struct twr_comm *comm);
void twr_gpu_destroy(struct twr_comm *comm);

/* Launches one kernel. On a failed communicator it still does, to poison the output. */
int twr_gpu_run(struct twr_comm *comm, const struct twr_work *work, void *stream);

/*
 * Around a call on the CPU: brings comm->steps up to date, and later the GPU's copy. If either
 * cannot, it fails the communicator.
 */
void twr_gpu_lend_lanes(struct twr_comm *comm);
void twr_gpu_return_lanes(struct twr_comm *comm);

#endif /* TWR_CUDA_EXECUTOR_H */
