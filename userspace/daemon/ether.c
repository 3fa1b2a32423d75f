// SPDX-License-Identifier: MIT
#include "ether.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netpacket/packet.h>
#include <string.h>
#include <sys/socket.h>

#include "lib/error.h"

#define BATCH 64
#define BUFFER_BYTES (2 << 20)

int twr_ether_open(void)
{
	int fd = socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, htons(TWR_ETHERTYPE));
	int size = BUFFER_BYTES;

	if (fd < 0)
		return twr_fail(-errno, "cannot open a raw Ethernet socket: %s%s", strerror(errno),
				errno == EPERM ? "; run twinraild as root" : "");
	/* Without the right to these, a burst loses frames, which are sent again. */
	setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size));
	setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof(size));
	return fd;
}

void twr_ether_send(int fd, unsigned int ifindex, const uint8_t mac[TWR_MAC_SIZE],
		    const uint8_t *frame, size_t size)
{
	struct sockaddr_ll to = {
		.sll_family = AF_PACKET,
		.sll_protocol = htons(TWR_ETHERTYPE),
		.sll_ifindex = (int)ifindex,
		.sll_halen = TWR_MAC_SIZE,
	};

	memcpy(to.sll_addr, mac, TWR_MAC_SIZE);
	/* A frame that cannot be sent is one more lost frame. */
	sendto(fd, frame, size, 0, (struct sockaddr *)&to, sizeof(to));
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
