// SPDX-License-Identifier: MIT
#include "notify.h"

#if __has_include(<systemd/sd-daemon.h>)
#include <systemd/sd-daemon.h>
#define HAVE_SYSTEMD
#endif

void twr_notify_ready(void)
{
#ifdef HAVE_SYSTEMD
	sd_notify(1, "READY=1");
#endif
}
