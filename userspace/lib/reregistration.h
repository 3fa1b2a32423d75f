/* SPDX-License-Identifier: MIT */
/* The thread that the kernel backend lends to the module. See TWR_IOC_MEND. */
#ifndef TWR_LIB_REREGISTRATION_H
#define TWR_LIB_REREGISTRATION_H

#include <pthread.h>
#include <stdbool.h>

/* Start it zeroed, but for @fd. */
struct twr_reregistration {
	int fd; /* the domain */
	bool started;
	pthread_t thread;
};

/* Does nothing the second time. Returns 0 or -errno. */
int twr_reregistration_start(struct twr_reregistration *reregistration);
void twr_reregistration_stop(struct twr_reregistration *reregistration);

#endif /* TWR_LIB_REREGISTRATION_H */
