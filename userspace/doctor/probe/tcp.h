/* SPDX-License-Identifier: MIT */
/*
 * Whether TCP reaches the far end of each rail. It knocks at a port that nothing uses: a host
 * refuses at once, and a firewall stays silent.
 */
#ifndef TWR_DOCTOR_PROBE_TCP_H
#define TWR_DOCTOR_PROBE_TCP_H

#include <netinet/in.h>

#include "facts/survey/facts.h"

/* @far has each rail's far address, or zero. Sets the rails' @tcp. */
void twr_try_tcp(struct twr_facts *facts, const struct in_addr far[TWR_FACT_RAILS]);

#endif /* TWR_DOCTOR_PROBE_TCP_H */
