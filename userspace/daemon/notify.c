// SPDX-License-Identifier: MIT
#include "notify.h"

#ifdef TWR_HAVE_SYSTEMD
#include <systemd/sd-daemon.h>
#endif

void twr_notify_ready(void)
{
#ifdef TWR_HAVE_SYSTEMD
	sd_notify(1, "READY=1");
#endif
}
