// SPDX-License-Identifier: MIT
#include "message.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "rig.h"

struct message message_begin(uint16_t family, uint8_t command)
{
	return (struct message){ { NLMSG_LENGTH(GENL_HDRLEN), family, NLM_F_REQUEST, 0, 0 },
				 { command, TWR_GENL_VERSION, 0 },
				 { 0 } };
}

void message_add(struct message *message, uint16_t type, const void *bytes, uint16_t length)
{
	struct nlattr *attribute = (struct nlattr *)((char *)message + message->head.nlmsg_len);

	*attribute = (struct nlattr){ NLA_HDRLEN + length, type };
	memcpy(attribute + 1, bytes, length);
	message->head.nlmsg_len += NLA_ALIGN(attribute->nla_len);
}

int message_exchange(struct message *message)
{
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_GENERIC);

	message->head.nlmsg_flags |= NLM_F_ACK;
	require(send(fd, message, message->head.nlmsg_len, 0) > 0 &&
			recv(fd, message, sizeof(*message), 0) > 0,
		"netlink answers");
	close(fd);
	return message->head.nlmsg_type == NLMSG_ERROR ? *(int *)NLMSG_DATA(&message->head) : 0;
}

uint16_t find_family(void)
{
	struct message message = message_begin(GENL_ID_CTRL, CTRL_CMD_GETFAMILY);
	const struct nlattr *attribute = (struct nlattr *)message.attributes;

	message_add(&message, CTRL_ATTR_FAMILY_NAME, TWR_GENL_NAME, sizeof(TWR_GENL_NAME));
	require(!message_exchange(&message), "the module has its family");
	while (attribute->nla_type != CTRL_ATTR_FAMILY_ID)
		attribute = (struct nlattr *)((char *)attribute + NLA_ALIGN(attribute->nla_len));
	return *(uint16_t *)(attribute + 1);
}
