// SPDX-License-Identifier: MIT
#include "reregistration.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <twinrail.h>

#include "base/thread.h"

static void *run(void *argument)
{
	const struct twr_reregistration *reregistration = argument;

	/* It takes no signal, but a debugger or a stop of the process interrupts it. */
	while (ioctl(reregistration->fd, TWR_IOC_MEND, &(struct twr_ioc_mend){ 0 }) &&
	       errno == EINTR)
		;
	return NULL;
}

int twr_reregistration_start(struct twr_reregistration *reregistration)
{
	int error;

	if (__atomic_exchange_n(&reregistration->started, true, __ATOMIC_RELAXED))
		return 0;
	error = twr_thread_start(&reregistration->thread, "twr-reregister", run, reregistration);
	if (error)
		__atomic_store_n(&reregistration->started, false, __ATOMIC_RELAXED);
	return error;
}

void twr_reregistration_stop(struct twr_reregistration *reregistration)
{
	if (!reregistration->started)
		return;
	ioctl(reregistration->fd, TWR_IOC_MEND, &(struct twr_ioc_mend){ .flags = TWR_MEND_STOP });
	pthread_join(reregistration->thread, NULL);
}
