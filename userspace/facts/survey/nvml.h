/* SPDX-License-Identifier: MIT */
/*
 * Samples the first GPU's use and clock through NVML, which is opened at run time. That happens in
 * a thread, because a sick driver can block for good and the rest must still be reported.
 */
#ifndef TWR_NVML_H
#define TWR_NVML_H

#include "facts.h"

#define TWR_GPU_BUSY 80 /* percent */

struct twr_gpu_watch;

/* Takes up to @samples; with @until_idle, it stops at one that is not busy. May return NULL. */
struct twr_gpu_watch *twr_gpu_watch_start(unsigned int samples, bool until_idle);
/* Waits for up to @patience_ms, sets the facts that begin with "busy", and lets go of @watch. */
void twr_gpu_watch_end(struct twr_gpu_watch *watch, struct twr_gpu_facts *gpu, int patience_ms);

#endif /* TWR_NVML_H */
