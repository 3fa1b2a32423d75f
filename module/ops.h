/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TWR_OPS_H
#define TWR_OPS_H

#include "channel.h"

extern const struct twr_eng_ops twr_ops;

int twr_ops_init(void);
void twr_ops_exit(void);
void twr_ops_init_channel(struct twr_mod_channel *channel);

/* The caller holds the engine lock. */

/* Fills the engine's side of a rail that has been opened. */
void twr_ops_present_rail(struct twr_mod_channel *channel, int side);
void twr_ops_path_changed(struct twr_mod_peer *peer, u8 id);
void twr_ops_half_failed(const struct twr_mod_half *half, enum twr_fault fault);

/* Closes the domain's rails on a half that is gone. The caller has its nic_lock. */
void twr_ops_forget_half(struct twr_mod_domain *domain, const struct twr_mod_half *half);

#endif /* TWR_OPS_H */
