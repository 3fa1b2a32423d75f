/* SPDX-License-Identifier: MIT */
#ifndef TWR_DAEMON_OS_PROOF_H
#define TWR_DAEMON_OS_PROOF_H

/*
 * A task's body, for a struct twr_proof. Succeeds once both ends have put many packets' worth over
 * the rail, and each has told the other that what it received is right.
 */
int twr_proof_run(const void *argument);

#endif /* TWR_DAEMON_OS_PROOF_H */
