/* SPDX-License-Identifier: MIT */
/* Keeps the first GPU busy for a moment, to see its clock and how fast it works. */
#ifndef TWR_DOCTOR_PROBE_GPU_LOAD_H
#define TWR_DOCTOR_PROBE_GPU_LOAD_H

#include "facts/survey/facts.h"

/* NVML averages a GPU's use over as much as a second. */
#define TWR_GPU_LOAD_MS 1800
/* Twice the GB10's L2 cache. The driver's own context comes on top. */
#define TWR_GPU_LOAD_BYTES (48U << 20)

/* Sets all but the usual figures. Returns 0, or -errno with the cause in twr_last_error(). */
int twr_gpu_load(struct twr_gpu_facts *gpu);

#endif /* TWR_DOCTOR_PROBE_GPU_LOAD_H */
