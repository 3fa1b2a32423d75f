/* SPDX-License-Identifier: MIT */
/*
 * An errand is one of a few fixed, bounded pieces of work that any member's daemon does on request.
 * Its answer is a text, but for the jobs. docs/daemon.md has the formats.
 */
#ifndef TWR_CONTROL_RPC_H
#define TWR_CONTROL_RPC_H

#include <twinrail.h>

#include "job_list.h"
#include "protocol.h"

#define TWR_ERRAND_ANSWER_MAX 131072
#define TWR_ERRAND_MS 60000 /* after which it is ended */

enum twr_errand_kind {
	TWR_ERRAND_NOTHING = 1, /* its answer shows that the node has seen all that came before */
	TWR_ERRAND_FACTS = 2,
	TWR_ERRAND_RAIL = 3, /* one end of a probe; both ends must be asked at once */
	TWR_ERRAND_GPU = 4,
	TWR_ERRAND_ALERTS = 5, /* see watch/alerts.h */
	TWR_ERRAND_JOBS = TWR_GUEST_ERRAND,
	TWR_ERRAND_KINDS,
};

#define TWR_ERRAND_BRIEF 1U /* each way alone only, and it gives way to anything else */
#define TWR_ERRAND_SURE 2U /* no other probe runs meanwhile, or this is the second try */

/* The answer of a rail's end that found either direction slow. */
#define TWR_ERRAND_SLOW "slow"

struct twr_errand {
	uint8_t kind, flags;
	/* For a rail. */
	uint8_t rail, slice_ms;
	char peer[TWR_NAME_SIZE];
	uint8_t secret[TWR_SECRET_SIZE];
};

void twr_errand_pack(struct twr_packer *out, const struct twr_errand *errand);
void twr_errand_unpack(struct twr_unpacker *in, struct twr_errand *errand);

/* These return -errno with the cause in twr_last_error(). */

/* Asks for it on @node, or on this one for "". Returns a descriptor; closing that ends the errand. */
int twr_errand_start(const char *node, const struct twr_errand *errand);
/* Waits for it, and closes @fd. Returns 0, and then the caller frees *@answer unless that is NULL. */
int twr_errand_finish(int fd, char **answer);

/* Asks @node for its release and its jobs. Returns 0, and then the caller frees @list->jobs. */
int twr_errand_jobs(const char *node, char release[TWR_NAME_SIZE], struct twr_job_list *list);

#endif /* TWR_CONTROL_RPC_H */
