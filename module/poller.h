/* SPDX-License-Identifier: GPL-2.0 */
#ifndef TWR_POLLER_H
#define TWR_POLLER_H

#include "engine/engine.h"

extern struct twr_eng twr_engine;

int twr_poller_init(const struct twr_eng_ops *ops);
void twr_poller_exit(void);
void twr_poller_wake(void);
u64 twr_poller_wakeups(void);

void twr_engine_lock(void);
void twr_engine_unlock(void);
/* After any change to the engine, so that the poller thinks again about how long to sleep. */
void twr_engine_unlock_and_wake(void);

#endif /* TWR_POLLER_H */
