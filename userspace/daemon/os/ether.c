// SPDX-License-Identifier: MIT
#include "ether.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/filter.h>
#include <netinet/if_ether.h>
#include <netpacket/packet.h>
#include <string.h>
#include <sys/socket.h>

#include "base/error.h"
#include "daemon/discovery/absence.h"
#include "daemon/requests/dispatch.h"

#define BATCH 64
#define BUFFER_BYTES (2 << 20)

static int open_socket(uint16_t type)
{
	int fd = socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, htons(type));

	if (fd < 0)
		return twr_fail(-errno, "cannot open a raw Ethernet socket: %s%s", strerror(errno),
				errno == EPERM ? "; run twinraild as root" : "");
	return fd;
}

int twr_ether_open(void)
{
	int fd = open_socket(TWR_ETHERTYPE), size = BUFFER_BYTES;

	if (fd < 0)
		return fd;
	/* Without the right to these, a burst loses frames, which are sent again. */
	setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size));
	setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof(size));
	return fd;
}

static void send_frame(int fd, uint16_t type, unsigned int ifindex, const uint8_t mac[TWR_MAC_SIZE],
		       const void *frame, size_t size)
{
	struct sockaddr_ll to = {
		.sll_family = AF_PACKET,
		.sll_protocol = htons(type),
		.sll_ifindex = (int)ifindex,
		.sll_halen = TWR_MAC_SIZE,
	};

	memcpy(to.sll_addr, mac, TWR_MAC_SIZE);
	/* A frame that cannot be sent is one more lost frame. */
	sendto(fd, frame, size, 0, (struct sockaddr *)&to, sizeof(to));
}

void twr_ether_send(int fd, unsigned int ifindex, const uint8_t mac[TWR_MAC_SIZE],
		    const uint8_t *frame, size_t size)
{
	send_frame(fd, TWR_ETHERTYPE, ifindex, mac, frame, size);
}

void twr_ether_receive(int fd, struct twr_node *node)
{
	for (unsigned int count = 0; count < BATCH; count++) {
		struct sockaddr_ll from = { 0 };
		socklen_t length = sizeof(from);
		uint8_t frame[TWR_FRAME_MAX];
		ssize_t size =
			recvfrom(fd, frame, sizeof(frame), 0, (struct sockaddr *)&from, &length);

		if (size < 0)
			return;
		if (from.sll_pkttype != PACKET_HOST && from.sll_pkttype != PACKET_BROADCAST)
			continue;
		for (unsigned int half = 0; half < TWR_HALVES; half++) {
			if (node->ports.halves[half].ifindex == (unsigned int)from.sll_ifindex)
				twr_node_frame(node, half, from.sll_addr, frame, size);
		}
	}
}

/* The filter keeps the requests of a busy LAN from waking the daemon. */
int twr_arp_open(void)
{
	struct sock_filter replies[] = {
		BPF_STMT(BPF_LD | BPF_H | BPF_ABS, offsetof(struct arphdr, ar_op)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARPOP_REPLY, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, sizeof(struct ether_arp)),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	const struct sock_fprog filter = { sizeof(replies) / sizeof(*replies), replies };
	int fd = open_socket(ETHERTYPE_ARP);

	if (fd >= 0)
		setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter));
	return fd;
}

void twr_arp_send(int fd, unsigned int ifindex, const struct twr_path *path)
{
	const size_t ipv4 = sizeof(struct in_addr);
	struct ether_arp request = { .ea_hdr = { htons(ARPHRD_ETHER), htons(ETHERTYPE_IP),
						 TWR_MAC_SIZE, ipv4, htons(ARPOP_REQUEST) } };

	memcpy(request.arp_sha, path->local.mac, TWR_MAC_SIZE);
	memcpy(request.arp_spa, path->local.gid + TWR_GID_SIZE - ipv4, ipv4);
	memcpy(request.arp_tpa, path->remote.gid + TWR_GID_SIZE - ipv4, ipv4);
	send_frame(fd, ETHERTYPE_ARP, ifindex, path->remote.mac, &request, sizeof(request));
}

void twr_arp_receive(int fd, struct twr_node *node)
{
	struct ether_arp reply;

	for (unsigned int count = 0; count < BATCH; count++) {
		if (recv(fd, &reply, sizeof(reply), 0) != sizeof(reply))
			return;
		twr_absence_arp_reply(node, reply.arp_sha);
	}
}
