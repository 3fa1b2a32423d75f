/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TWR_REREGISTER_H
#define TWR_REREGISTER_H

#include "domain.h"

/* TWR_IOC_MEND. The caller holds no lock. */
int twr_reregister(struct twr_mod_domain *domain, const struct twr_ioc_mend *arg);
/* A half may have got its first rail. The caller holds the engine lock. */
void twr_reregistration_wake(void);
/* Whether @domain's re-registration thread has a wake to catch up with. Under the engine lock. */
bool twr_reregistration_is_behind(const struct twr_mod_domain *domain);

#endif /* TWR_REREGISTER_H */
