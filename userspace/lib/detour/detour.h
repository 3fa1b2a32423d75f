/* SPDX-License-Identifier: MIT */
/* A channel's detour: does for the engine what a NIC would, through a tunnel. */
#ifndef TWR_DETOUR_H
#define TWR_DETOUR_H

#include "cell.h"
#include "control/protocol.h"
#include "engine/state.h"
#include "tunnel.h"

struct twr_detour {
	struct twr_list node;
	struct twr_ring *ring;
	uint32_t handle; /* the channel's */
	const struct twr_region *exports[TWR_ENG_SLOTS];
	unsigned int last_slot; /* that was written to */

	/* As of the last call to the engine: */
	uint64_t news; /* the ring header's */
	uint32_t epoch;
	bool wanted;
	bool ready;
	bool more; /* it may have further work */

	uint32_t completed;
	uint32_t refused_epoch; /* nothing of it may land after what did not */
	uint64_t wanted_ns;
	struct twr_backlog backlog;
	struct twr_sent_cell {
		uint32_t epoch, chains;
	} sent[TWR_CELLS];
	struct twr_tunnel tunnel;
	char trouble[TWR_ERROR_SIZE]; /* why it has no tunnel */
};

/*
 * One pass, which returns whether anything moved. It opens *@legs, the domain of the tunnels, when
 * that is first needed. No region of the channel's domain may be freed during a pass.
 */
bool twr_detour_serve(struct twr_detour *detour, struct twr_domain **legs, uint64_t now_ns);

#endif /* TWR_DETOUR_H */
