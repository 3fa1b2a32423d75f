// SPDX-License-Identifier: MIT
#include <errno.h>

#include "manager.h"

int twr_manager_read(struct twr_manager *manager, const struct twr_net_link *link)
{
	(void)link;
	*manager = (struct twr_manager){ .error = -ENOSYS };
	return -ENOSYS;
}

bool twr_service_runs(enum twr_service service)
{
	(void)service;
	return false;
}
