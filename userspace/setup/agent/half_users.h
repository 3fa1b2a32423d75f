/* SPDX-License-Identifier: MIT */
/* What depends on a half's addresses, and which subnets the rest of the machine uses. */
#ifndef TWR_SETUP_AGENT_HALF_USERS_H
#define TWR_SETUP_AGENT_HALF_USERS_H

#include "setup/plan/survey.h"

struct twr_half_users {
	struct twr_net net;
	size_t count;
	struct twr_connection {
		struct twr_prefix local, remote;
		bool is_ssh;
	} * connections; /* established, over TCP */
};

/* What a half is to the rest of the machine, the weightiest last. */
enum twr_half_use {
	TWR_USE_NONE,
	TWR_USE_CONNECTION,
	TWR_USE_ROUTE, /* a route through a gateway, or to a subnet that is not its own */
	TWR_USE_IPV6, /* a static global address */
	TWR_USE_SSH,
	TWR_USE_DEFAULT_ROUTE,
};

/* Returns 0 or -errno. Free @users either way. */
int twr_half_users_read(struct twr_half_users *users);
void twr_half_users_free(struct twr_half_users *users);

/* The rest are pure. */

/* Takes a line of /proc/net/tcp or tcp6. Returns whether it is an established connection. */
bool twr_connection_parse(struct twr_connection *connection, const char *line,
			  unsigned int ssh_port);
/* The default route that the kernel takes: the IPv4 one, if there is any. May be NULL. */
const struct twr_net_route *twr_net_default_route(const struct twr_net *net);
enum twr_half_use twr_half_use_of(const struct twr_half_users *users, uint32_t ifindex);
enum twr_half_use twr_cluster_address_use(const struct twr_half_users *users);
/* Completes "the half ...". */
const char *twr_half_use_text(enum twr_half_use use);
/* Fills in the networks of a survey that has its halves. Returns whether there was room. */
bool twr_half_users_list_networks(const struct twr_half_users *users, struct twr_survey *survey);

#endif /* TWR_SETUP_AGENT_HALF_USERS_H */
