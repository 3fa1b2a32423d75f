/* SPDX-License-Identifier: MIT */
/* All that a test of one rail needs: a channel on it, and one region that each end exports. */
#ifndef TWR_LIB_PROBE_CHANNEL_H
#define TWR_LIB_PROBE_CHANNEL_H

#include <twinrail.h>

struct twr_probe_channel_plan {
	enum twr_backend backend;
	const char *peer;
	uint64_t peer_id; /* or zero */
	const uint8_t *secret;
	uint32_t flags; /* of the channel's options */
	unsigned int rail, depth;
	size_t bytes;
	int timeout_ms;
};

/* Zero it first. Closing @domain ends it, whether or not it was connected. */
struct twr_probe_channel {
	struct twr_domain *domain;
	struct twr_ring *ring; /* with one doorbell */
	struct twr_channel *channel;
	void *memory;
	struct twr_request put; /* from @memory to the peer's, with no offsets or length yet */
};

/* Returns 0, or -EIO with the last error set. */
int twr_probe_channel_connect(struct twr_probe_channel *probe,
			      const struct twr_probe_channel_plan *plan);

#endif /* TWR_LIB_PROBE_CHANNEL_H */
