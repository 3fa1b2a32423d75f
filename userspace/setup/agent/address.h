/* SPDX-License-Identifier: MIT */
/*
 * Set-up's part in a node's cluster address: the file from which the daemon takes it, and two
 * sysctls. Those are raised only from zero, since any other value is the owner's, and serves.
 */
#ifndef TWR_SETUP_AGENT_ADDRESS_H
#define TWR_SETUP_AGENT_ADDRESS_H

#include "undo_state.h"

/* Says in @survey, which has its halves, which of the sysctls are still zero. */
void twr_address_survey(struct twr_survey *survey);

/* These return 0 or -errno, with the cause in twr_last_error(). */

/* Adds @number to @state, and the sysctls that @survey lacks. */
int twr_address_enter(struct twr_address_state *state, const struct twr_survey *survey,
		      uint32_t number);
/* Puts @tried in force, until the next restart. */
int twr_address_apply(const struct twr_address_state *tried);
/* Takes back @tried. @stored is the address that then holds, or zero. */
int twr_address_restore(const struct twr_address_state *tried, uint32_t stored);

#endif /* TWR_SETUP_AGENT_ADDRESS_H */
