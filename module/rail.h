/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TWR_RAIL_H
#define TWR_RAIL_H

#include <linux/if_ether.h>

#include "engine/engine.h"
#include "half.h"

/* How to get from a local half to a peer's half. */
struct twr_mod_path {
	struct twr_mod_half *half; /* NULL if there is no such rail */
	union ib_gid remote_gid;
	u8 remote_mac[ETH_ALEN];
	u16 gid_index;
	enum ib_mtu mtu;
	u8 traffic_class;
	bool proved;
};

/* A channel's queue pair on one rail. */
struct twr_mod_rail {
	struct twr_eng_rail *eng;
	bool listening; /* under the engine lock: its messages go to the engine */
	struct twr_mod_path path;
	u32 psn;
	struct ib_qp *qp; /* NULL unless the rail is open */
	struct ib_cq *send_cq, *recv_cq;
	u8 *inbox;
	u64 inbox_dma;
	struct ib_cqe receives[TWR_ENG_RECV_DEPTH];
	struct ib_wc completions[TWR_ENG_POLL_BATCH];
};

/* These sleep, and run without the engine lock. */
int twr_rail_open(struct twr_mod_rail *rail, const struct twr_mod_path *path, struct ib_pd *pd);
int twr_rail_connect(struct twr_mod_rail *rail);
void twr_rail_halt(struct twr_mod_rail *rail);
/* It must not be listening. On return nothing more lands from it. */
void twr_rail_close(struct twr_mod_rail *rail);

/* These serve the engine's ops. */
int twr_rail_post(struct twr_mod_rail *rail, const struct twr_wr *chain, unsigned int count);
int twr_rail_poll(struct twr_mod_rail *rail);

#endif /* TWR_RAIL_H */
