// SPDX-License-Identifier: MIT
#include "probe_channel.h"

#include <errno.h>

#include "channel.h"
#include "domain.h"

#define SLOT 0

/* A device that cannot be opened must not fail the other half's rail too. */
static int open_domain(struct twr_tether *tether, enum twr_backend backend)
{
	struct twr_verbs_options options = { .lazy = true };

	if (backend == TWR_BACKEND_VERBS)
		return twr_domain_open_on(&tether->domain, &twr_verbs_backend, &options);
	return twr_domain_open(&tether->domain, backend);
}

int twr_tether_connect(struct twr_tether *tether, const struct twr_tether_plan *plan)
{
	const struct twr_channel_options options = {
		.size = sizeof(options),
		.flags = plan->flags,
		.rails = 1U << plan->rail,
	};
	struct twr_region *region;

	if (open_domain(tether, plan->backend) ||
	    twr_ring_create(tether->domain, &tether->ring, 1, plan->depth, 0) ||
	    twr_region_alloc(tether->domain, &region, plan->bytes, TWR_REGION_REMOTE) ||
	    twr_channel_open_id(tether->ring, &tether->channel, plan->peer_id, plan->peer,
				plan->secret, &options) ||
	    twr_channel_connect(tether->channel, plan->timeout_ms) ||
	    twr_channel_export(tether->channel, SLOT, region) ||
	    twr_channel_import(tether->channel, SLOT, NULL, plan->timeout_ms))
		return -EIO;
	tether->memory = region->memory.address;
	tether->put = (struct twr_request){
		.op = TWR_OP_PUT,
		.channel = tether->channel->handle,
		.src_region = region->handle,
		.dst_slot = SLOT,
		.signal_slot = SLOT,
	};
	return 0;
}
