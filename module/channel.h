/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TWR_CHANNEL_H
#define TWR_CHANNEL_H

#include <linux/workqueue.h>

#include "domain.h"
#include "rail.h"

struct twr_mod_channel {
	struct twr_eng_channel eng;
	struct twr_mod_domain *domain;
	struct list_head node;

	/* Under the engine lock: */
	struct twr_mod_peer *peer; /* until the channel is over */
	struct list_head peer_node;
	u32 allowed; /* a mask of rail ids */
	struct twr_mod_path paths[TWR_CHANNEL_RAILS]; /* what the engine's rails stand for */
	char devices[TWR_CHANNEL_RAILS][IB_DEVICE_NAME_MAX]; /* for messages; outlive the halves */
	u8 named_rails[TWR_CHANNEL_RAILS]; /* the rails that had those devices */
	unsigned int pending; /* what the engine has asked of @work */

	struct work_struct work;
	struct mutex lock; /* held to open, connect, halt or close a rail */
	struct twr_mod_rail rails[TWR_CHANNEL_RAILS];
};

static inline struct twr_mod_channel *twr_channel_of(const struct twr_eng_channel *eng)
{
	return container_of(eng, struct twr_mod_channel, eng);
}

/* The caller has the domain locked. */
int twr_channel_open(struct twr_mod_domain *domain, struct twr_ioc_open *arg);
void twr_channels_abandon(struct twr_mod_domain *domain, unsigned int timeout_ms);

/* The caller holds no lock. */
int twr_channel_export(struct twr_mod_domain *domain, const struct twr_ioc_export *arg);
int twr_channel_detour(struct twr_mod_domain *domain, struct twr_ioc_detour *arg);
int twr_channel_wait(struct twr_mod_domain *domain, struct twr_ioc_wait *arg);
int twr_channel_query(struct twr_mod_domain *domain, struct twr_ioc_query *arg);
int twr_channel_close(struct twr_mod_domain *domain, struct twr_ioc_close *arg);

#endif /* TWR_CHANNEL_H */
