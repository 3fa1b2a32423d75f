/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TWR_RING_H
#define TWR_RING_H

#include "domain.h"

/* The caller has the domain locked. */

int twr_ring_add(struct twr_mod_domain *domain, struct twr_ioc_ring *arg);
int twr_ring_remove(struct twr_mod_domain *domain, const struct twr_ioc_handle *arg);
/* The domain has no channel any more. */
void twr_rings_destroy(struct twr_mod_domain *domain);

#endif /* TWR_RING_H */
