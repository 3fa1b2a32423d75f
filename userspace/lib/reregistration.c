// SPDX-License-Identifier: MIT
#include "reregistration.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <twinrail.h>

#include "base/thread.h"

static void *run_mender(void *argument)
{
	const struct twr_mender *mender = argument;

	/* It takes no signal, but a debugger or a stop of the process interrupts it. */
	while (ioctl(mender->fd, TWR_IOC_MEND, &(struct twr_ioc_mend){ 0 }) && errno == EINTR)
		;
	return NULL;
}

int twr_mender_start(struct twr_mender *mender)
{
	int error;

	if (__atomic_exchange_n(&mender->started, true, __ATOMIC_RELAXED))
		return 0;
	error = twr_thread_start(&mender->thread, "twr-mender", run_mender, mender);
	if (error)
		__atomic_store_n(&mender->started, false, __ATOMIC_RELAXED);
	return error;
}

void twr_mender_stop(struct twr_mender *mender)
{
	if (!mender->started)
		return;
	ioctl(mender->fd, TWR_IOC_MEND, &(struct twr_ioc_mend){ .flags = TWR_MEND_STOP });
	pthread_join(mender->thread, NULL);
}
