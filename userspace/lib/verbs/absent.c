// SPDX-License-Identifier: MIT
/* In place of the verbs backend, in a build that had no headers of rdma-core. */
#include <errno.h>

#include "base/error.h"
#include "lib/backend.h"

int twr_verbs_check(void)
{
	return twr_fail(-ENODEV,
			"this build has no verbs backend; install libibverbs-dev and build again");
}

static int refuse(void **context, void *argument)
{
	(void)context;
	(void)argument;
	return twr_verbs_check();
}

const struct twr_backend_ops twr_verbs_backend = { .name = "verbs", .open = refuse };
