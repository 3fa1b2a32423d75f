/* SPDX-License-Identifier: MIT */
/*
 * A backend: where a domain's engine runs, and all that the rest of the library needs of the
 * system in order to use it. Every function may be called from several threads at once.
 */
#ifndef TWR_BACKEND_H
#define TWR_BACKEND_H

#include <stdbool.h>
#include <twinrail.h>

#include "control/rendezvous.h"

/* What a backend allocated for a region or a ring. */
struct twr_memory {
	void *address;
	void *gpu_address; /* NULL unless it was asked for */
	size_t length; /* as asked for */
	void *cookie; /* the backend's own */
	bool mapped_later; /* the backend made it without @gpu_address */
};

/* All but call() set the last error when they fail. */
struct twr_backend_ops {
	const char *name;
	/* @argument is what twr_domain_open_on() was given. */
	int (*open)(void **context, void *argument);
	void (*close)(void *context);
	/*
	 * One of the calls in twinrail_ioctl.h, with the errors given there. An export may also
	 * get -EXDEV: the peer is not allowed to reach memory that alloc() did not make.
	 */
	int (*call)(void *context, unsigned long number, void *arg);

	/* A backend between nodes leaves these out, and gets plain memory and the daemon. */

	/* Zeroed, and aligned for a ring. With @gpu, the current CUDA context can reach it. */
	int (*alloc)(void *context, struct twr_memory *memory, size_t length, bool gpu);
	void (*free)(void *context, struct twr_memory *memory);
	int (*rendezvous)(void *context, struct twr_team *team, const struct twr_job_key *job,
			  int rank, int ranks, int timeout_ms);
};

extern const struct twr_backend_ops twr_kernel_backend;
extern const struct twr_backend_ops twr_local_backend;
extern const struct twr_backend_ops twr_verbs_backend;

/* 0 if this machine has what the verbs backend needs. Sets the last error. */
int twr_verbs_check(void);

/* The verbs backend's @argument, which may be NULL. */
struct twr_verbs_options {
	bool lazy; /* a device is opened only once a channel needs it */
};

/* The local backend's @argument, which may be NULL. */
struct twr_local_options {
	unsigned int cpus; /* behave as on a machine with so many */
	bool alone; /* nothing but this job's ranks needs them, so every spare one may copy */
};

/* How long the local backend has had data on its way for @domain, in all. Zero on any other. */
uint64_t twr_local_busy_ns(const struct twr_domain *domain);

int twr_domain_open_on(struct twr_domain **domain, const struct twr_backend_ops *backend,
		       void *argument);

#endif /* TWR_BACKEND_H */
