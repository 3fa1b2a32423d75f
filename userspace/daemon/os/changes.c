// SPDX-License-Identifier: MIT
#include "changes.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/socket.h>

#include "base/error.h"

#define KERNEL_UEVENTS 1

static int subscribe(int protocol, unsigned int groups, const char *what)
{
	const struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = groups };
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, protocol);

	if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)))
		return twr_fail(-errno, "cannot watch the %s: %s", what, strerror(errno));
	return fd;
}

int twr_changes_of_links(void)
{
	return subscribe(NETLINK_ROUTE, RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR,
			 "links");
}

int twr_changes_of_devices(void)
{
	return subscribe(NETLINK_KOBJECT_UEVENT, KERNEL_UEVENTS, "devices");
}

bool twr_changes_read(int fd, const char *text)
{
	char message[4096];
	ssize_t size = recv(fd, message, sizeof(message), 0);

	return !text || size < 0 || memmem(message, size, text, strlen(text));
}
