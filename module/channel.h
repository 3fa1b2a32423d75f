/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TWR_CHANNEL_H
#define TWR_CHANNEL_H

#include "domain.h"

extern const struct twr_eng_ops twr_channel_ops;

/* The caller has the domain locked, or has it to itself. */
int twr_channel_open(struct twr_domain *domain, struct twr_ioc_open *arg);
void twr_channels_forget_half(struct twr_domain *domain, const struct twr_half *half);
void twr_channels_abandon(struct twr_domain *domain, unsigned int timeout_ms);

/* The caller holds no lock. */
int twr_channel_export(struct twr_domain *domain, const struct twr_ioc_export *arg);
int twr_channel_wait(struct twr_domain *domain, struct twr_ioc_wait *arg);
int twr_channel_query(struct twr_domain *domain, struct twr_ioc_query *arg);
int twr_channel_close(struct twr_domain *domain, struct twr_ioc_close *arg);

#endif /* TWR_CHANNEL_H */
