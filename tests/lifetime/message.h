/* SPDX-License-Identifier: MIT */
/* Netlink messages to the module, made by hand so that they can be wrong in any way. */
#ifndef TWR_TEST_MESSAGE_H
#define TWR_TEST_MESSAGE_H

#include <linux/genetlink.h>
#include <stdint.h>
#include <twinrail_netlink.h>

struct message {
	struct nlmsghdr head;
	struct genlmsghdr family;
	uint8_t attributes[8192];
};

uint16_t find_family(void);
struct message message_begin(uint16_t family, uint8_t command);
void message_add(struct message *message, uint16_t type, const void *bytes, uint16_t length);
/* Leaves the first answer in @message, and returns its error. */
int message_exchange(struct message *message);

#endif /* TWR_TEST_MESSAGE_H */
