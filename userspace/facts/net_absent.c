// SPDX-License-Identifier: MIT
/* Stands in for net_read.c in a build without libnl. */
#include <errno.h>

#include "net.h"

int twr_net_read(struct twr_net *net)
{
	*net = (struct twr_net){ 0 };
	return -ENOSYS;
}
