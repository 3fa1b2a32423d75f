// SPDX-License-Identifier: MIT
#include "netlink.h"

#include <errno.h>
#include <fcntl.h>
#include <netlink/msg.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <rdma/rdma_netlink.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/format.h"
#include "base/sysfs.h"

#define SYSCTL "net/%s/conf/%s/%s"
#define QP_RELIABLE_CONNECTED 2

static struct nl_sock *open_socket(int protocol)
{
	struct nl_sock *socket = nl_socket_alloc();

	if (socket && nl_connect(socket, protocol)) {
		nl_socket_free(socket);
		return NULL;
	}
	return socket;
}

/* A zero @mtu sets the link up or down. */
static int change_link(const struct twr_net_link *link, uint32_t mtu, bool up)
{
	struct rtnl_link *which = rtnl_link_alloc(), *change = rtnl_link_alloc();
	struct nl_sock *socket = open_socket(NETLINK_ROUTE);
	int error = -NLE_NOMEM;

	if (which && change && socket) {
		rtnl_link_set_ifindex(which, (int)link->ifindex);
		if (mtu)
			rtnl_link_set_mtu(change, mtu);
		else if (up)
			rtnl_link_set_flags(change, IFF_UP);
		else
			rtnl_link_unset_flags(change, IFF_UP);
		error = rtnl_link_change(socket, which, change, 0);
	}
	rtnl_link_put(which);
	rtnl_link_put(change);
	nl_socket_free(socket);
	return error;
}

int twr_link_set_up(const struct twr_net_link *link, bool up)
{
	int error = link->up == up ? 0 : change_link(link, 0, up);

	return error ? twr_fail(-EIO, "cannot set %s %s: %s", link->name, up ? "up" : "down",
				nl_geterror(error)) :
		       0;
}

int twr_link_set_mtu(const struct twr_net_link *link, uint32_t mtu)
{
	int error = link->mtu == mtu ? 0 : change_link(link, mtu, false);

	return error ? twr_fail(-EIO, "cannot give %s an MTU of %u: %s", link->name, mtu,
				nl_geterror(error)) :
		       0;
}

int twr_link_set_address(const struct twr_net_link *link, const struct twr_prefix *address,
			 bool wanted)
{
	struct nl_sock *socket = open_socket(NETLINK_ROUTE);
	struct rtnl_addr *request = rtnl_addr_alloc();
	struct nl_addr *local = nl_addr_build(AF_INET, address->bytes, sizeof(struct in_addr));
	int error = -NLE_NOMEM;

	if (socket && request && local) {
		nl_addr_set_prefixlen(local, address->length);
		rtnl_addr_set_ifindex(request, (int)link->ifindex);
		rtnl_addr_set_local(request, local);
		error = (wanted ? rtnl_addr_add : rtnl_addr_delete)(socket, request, 0);
	}
	nl_addr_put(local);
	rtnl_addr_put(request);
	nl_socket_free(socket);
	if (!error || error == (wanted ? -NLE_EXIST : -NLE_NOADDR))
		return 0;
	return twr_fail(-EIO, "cannot %s %s on %s: %s", wanted ? "add" : "remove",
			TWR_PREFIX(address), link->name, nl_geterror(error));
}

unsigned int twr_sysctl(const char *path)
{
	return twr_tree_number(&twr_live_tree, TWR_PATH("proc/sys/%s", path), 0, INT_MAX).value;
}

void twr_set_sysctl(const char *path, unsigned int value)
{
	const char *file = TWR_PATH("/proc/sys/%s", path);
	twr_auto_close int fd = twr_sysctl(path) == value ? -1 : open(file, O_WRONLY | O_CLOEXEC);

	if (fd >= 0)
		dprintf(fd, "%u\n", value);
}

unsigned int twr_link_sysctl(const char *netdev, const char *family, const char *name)
{
	return twr_sysctl(TWR_PATH(SYSCTL, family, netdev, name));
}

void twr_link_set_sysctl(const char *netdev, const char *family, const char *name,
			 unsigned int value)
{
	twr_set_sysctl(TWR_PATH(SYSCTL, family, netdev, name), value);
}

struct search {
	const char *device;
	uint32_t index;
	bool has_index;
	char *who;
	size_t size;
};

static void take_queue_pair(struct search *search, struct nlattr *entry)
{
	struct nlattr *of[RDMA_NLDEV_ATTR_MAX + 1];
	char program[32];
	uint32_t pid;

	if (nla_parse_nested(of, RDMA_NLDEV_ATTR_MAX, entry, NULL) ||
	    !of[RDMA_NLDEV_ATTR_RES_TYPE] ||
	    nla_get_u8(of[RDMA_NLDEV_ATTR_RES_TYPE]) != QP_RELIABLE_CONNECTED)
		return;
	if (of[RDMA_NLDEV_ATTR_RES_KERN_NAME]) {
		if (nla_strcmp(of[RDMA_NLDEV_ATTR_RES_KERN_NAME], "twinrail"))
			twr_format(search->who, search->size, "the driver %s",
				   nla_get_string(of[RDMA_NLDEV_ATTR_RES_KERN_NAME]));
	} else if (of[RDMA_NLDEV_ATTR_RES_PID]) {
		pid = nla_get_u32(of[RDMA_NLDEV_ATTR_RES_PID]);
		if (twr_sysfs_read(program, sizeof(program), "/proc/%u/comm", pid) &&
		    strcmp(program, "twinraild") != 0)
			twr_format(search->who, search->size, "%s (process %u)", program, pid);
	}
}

static int take_rdma(struct nl_msg *message, void *context)
{
	struct nlattr *of[RDMA_NLDEV_ATTR_MAX + 1], *entry;
	struct search *search = context;
	int left;

	if (nlmsg_parse(nlmsg_hdr(message), 0, of, RDMA_NLDEV_ATTR_MAX, NULL))
		return NL_SKIP;
	if (of[RDMA_NLDEV_ATTR_DEV_INDEX] && of[RDMA_NLDEV_ATTR_DEV_NAME] &&
	    !nla_strcmp(of[RDMA_NLDEV_ATTR_DEV_NAME], search->device)) {
		search->index = nla_get_u32(of[RDMA_NLDEV_ATTR_DEV_INDEX]);
		search->has_index = true;
	}
	if (of[RDMA_NLDEV_ATTR_RES_QP]) {
		nla_for_each_nested(entry, of[RDMA_NLDEV_ATTR_RES_QP], left)
			take_queue_pair(search, entry);
	}
	return NL_OK;
}

static void dump_rdma(struct search *search, int command)
{
	struct nl_msg *request =
		nlmsg_alloc_simple(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command), NLM_F_DUMP);
	struct nl_sock *socket = open_socket(NETLINK_RDMA);

	if (request && socket &&
	    !(search->has_index &&
	      nla_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, search->index)) &&
	    !nl_socket_modify_cb(socket, NL_CB_VALID, NL_CB_CUSTOM, take_rdma, search) &&
	    nl_send_auto(socket, request) >= 0)
		nl_recvmsgs_default(socket);
	nlmsg_free(request);
	nl_socket_free(socket);
}

bool twr_rdma_user(const char *device, char *who, size_t size)
{
	struct search search = { .device = device, .who = who, .size = size };

	*who = '\0';
	dump_rdma(&search, RDMA_NLDEV_CMD_GET);
	if (search.has_index)
		dump_rdma(&search, RDMA_NLDEV_CMD_RES_QP_GET);
	return *who;
}
