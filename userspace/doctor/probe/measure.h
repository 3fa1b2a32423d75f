/* SPDX-License-Identifier: MIT */
/* One end of a rail's probe: each end sends alone, and then both do. */
#ifndef TWR_DOCTOR_PROBE_MEASURE_H
#define TWR_DOCTOR_PROBE_MEASURE_H

#include "control/rpc.h"
#include "facts/survey/counters.h"

#define TWR_PROBE_SLICES 5
#define TWR_PROBE_LONGEST_SLICE_MS 30
#define TWR_PROBE_PUT_MAX (1U << 20)
/* All that one end pins, but for a few pages. */
#define TWR_PROBE_BYTES (2 * TWR_PROBE_PUT_MAX)

struct twr_measurement {
	const struct twr_rpc *rpc;
	const struct twr_tree *tree;
	const struct twr_half_facts *half;
	bool first; /* to send; true at exactly one end */
	int64_t nominal_kbit; /* zero if it is not known */

	struct twr_speed_facts speed; /* which may be known even after a failure */
	bool slow; /* in either direction */
};

/* Stops as soon as a job appears. Returns 0, or -errno with the cause in twr_last_error(). */
int twr_measure_rail(struct twr_measurement *measurement);

#endif /* TWR_DOCTOR_PROBE_MEASURE_H */
