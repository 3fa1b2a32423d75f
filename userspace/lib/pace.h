/* SPDX-License-Identifier: MIT */
/* The rate and the latency that the local backend's wire is shaped to, so as to stand for a NIC. */
#ifndef TWR_PACE_H
#define TWR_PACE_H

#include <stdint.h>

/* Holds MBIT or MBIT,US. */
#define TWR_PACE_VARIABLE "TWINRAIL_LOCAL_WIRE"
/* Holds what the collectives take the cabling for: one of twr_cabling_names. */
#define TWR_CABLING_VARIABLE "TWINRAIL_LOCAL_CABLING"

struct twr_pace {
	uint32_t mbit_s; /* of all the data that a rank sends; zero if the wire is not shaped */
	uint32_t latency_us;
};

/* These return 0, or -EINVAL with the last error saying what would have been right. */
int twr_pace_parse(struct twr_pace *pace, const char *text);
int twr_pace_from_environment(struct twr_pace *pace);

/*
 * Queues @bytes on a wire that is busy until *@free_ns, and returns when they land. Time in which
 * the wire was idle is lost. Threads may share a wire.
 */
uint64_t twr_pace_book(struct twr_pace pace, uint64_t *free_ns, uint64_t now_ns, uint32_t bytes);

#endif /* TWR_PACE_H */
