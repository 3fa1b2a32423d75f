/* SPDX-License-Identifier: MIT */
/*
 * Hands settings to the running NetworkManager or networkd, through /run alone.
 *
 * It never calls `netplan apply`, which takes down every interface that NetworkManager has from
 * netplan, nor `netplan generate`, after which networkd takes every file for a changed one. netplan
 * renders into a folder of our own, and only the files of the halves are moved from there.
 */
#ifndef TWR_SETUP_AGENT_SERVICE_H
#define TWR_SETUP_AGENT_SERVICE_H

#include "base/words.h"
#include "routing/routing.h"
#include "undo_state.h"

/* netplan's renderer, or NULL if it is not installed. */
const char *twr_netplan_program(void);
bool twr_netplan_has_files(void);
/* Whether netplan accepts the machine's files. 0 or -errno. */
int twr_netplan_check(void);

/*
 * Whether a reload of networkd would take an address from an interface that is not in @spared, as
 * it does if that one's file has been rewritten since. If so, names the interface.
 */
bool twr_networkd_reload_harms(const struct twr_words *spared, char netdev[IF_NAMESIZE]);

/*
 * Makes the services' files in /run, for the halves in @which, those of @transaction, or with NULL
 * those that follow from /etc. Returns 0 or -errno, and activates nothing.
 */
int twr_service_install(const struct twr_undo_state *which,
			const struct twr_undo_state *transaction);

#endif /* TWR_SETUP_AGENT_SERVICE_H */
