/* SPDX-License-Identifier: MIT */
/*
 * Host memory that a GPU can reach. Needs no CUDA header. Calls return 0, or -errno with the last
 * error set: -ENODEV if there is no driver or no GPU, or if the build has no CUDA.
 */
#ifndef TWR_GPU_MEMORY_H
#define TWR_GPU_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

/* Loads the driver. If this thread has no context, makes the first GPU's primary one current. */
int twr_cuda_enter(void);

/* Pinned, mapped and portable; not zeroed. Freeing waits for the context's running kernels. */
int twr_cuda_host_alloc(void **address, void **gpu_address, size_t length);
void twr_cuda_host_free(void *address);

/* Makes memory that the caller has mapped the same. */
int twr_cuda_host_register(void *address, void **gpu_address, size_t length);
void twr_cuda_host_unregister(void *address);

/* Whether only a GPU can reach @address, as with cudaMalloc. Never loads or initialises CUDA. */
bool twr_cuda_is_device_pointer(const void *address);
/* Whether CUDA is in use and knows nothing of @address, as with malloc(). */
bool twr_cuda_is_unknown_pointer(const void *address);

#endif /* TWR_GPU_MEMORY_H */
