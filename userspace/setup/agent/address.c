// SPDX-License-Identifier: MIT
#include "address.h"

#include <errno.h>
#include <string.h>

#include "arp.h"
#include "base/durable.h"
#include "base/error.h"
#include "netlink.h"
#include "render.h"
#include "routing/routing.h"

/* With zero, a half asks ARP in the name of the cluster address, which a peer may not answer. */
#define ARP_ANNOUNCE "ipv4", "arp_announce"
/* With zero, all connections between two nodes take the same half. */
#define HASH_POLICY "net/ipv4/fib_multipath_hash_policy"

void twr_address_survey(struct twr_survey *survey)
{
	survey->takes_address = true;
	survey->hashes_no_ports = !twr_sysctl(HASH_POLICY);
	twr_for_each(half, survey->halves, TWR_HALVES)
		half->announces_any = twr_is_plain_name(half->netdev) &&
				      !twr_link_sysctl("all", ARP_ANNOUNCE) &&
				      !twr_link_sysctl(half->netdev, ARP_ANNOUNCE);
}

int twr_address_enter(struct twr_address_state *state, const struct twr_survey *survey,
		      uint32_t number)
{
	int error = 0;

	state->number = number;
	state->hashing |= survey->hashes_no_ports;
	for (unsigned int i = 0; !error && i < TWR_HALVES; i++) {
		if (survey->halves[i].announces_any)
			error = twr_arp_enter(&state->announce, survey->halves[i].netdev);
	}
	return error;
}

int twr_address_apply(const struct twr_address_state *tried)
{
	const char *text = TWR_TEXT("%s\n", TWR_IPV4(tried->number));

	if (!tried->number)
		return 0;
	for (unsigned int i = 0; i < tried->announce.count; i++)
		twr_link_set_sysctl(tried->announce.netdevs[i], ARP_ANNOUNCE, 2);
	if (tried->hashing)
		twr_set_sysctl(HASH_POLICY, 1);
	if (!twr_sysctl(HASH_POLICY))
		return twr_fail(
			-EOPNOTSUPP,
			"cannot set net.ipv4.fib_multipath_hash_policy, which its cluster address needs; give --no-address");
	return twr_file_write(TWR_SETUP_RUN_FOLDER, TWR_ROUTING_FILE, text, strlen(text));
}

int twr_address_restore(const struct twr_address_state *tried, uint32_t stored)
{
	for (unsigned int i = 0; i < tried->announce.count; i++) {
		if (twr_link_sysctl(tried->announce.netdevs[i], ARP_ANNOUNCE) == 2)
			twr_link_set_sysctl(tried->announce.netdevs[i], ARP_ANNOUNCE, 0);
	}
	if (tried->hashing && twr_sysctl(HASH_POLICY) == 1)
		twr_set_sysctl(HASH_POLICY, 0);
	/* The daemon would remove it too, but it may not be running. */
	return twr_file_remove(TWR_SETUP_RUN_FOLDER, TWR_ROUTING_FILE) ?:
		       (tried->number && !stored ? twr_routing_remove() : 0);
}
