// SPDX-License-Identifier: MIT
#include "firewall.h"

#include <errno.h>

#include "base/error.h"
#include "base/format.h"
#include "base/process.h"
#include "facts/net.h"

#define CHAIN "twinrail"

#define iptables(...) twr_program("iptables", "--wait", __VA_ARGS__)
/* Puts a rule at the head of its chain, unless the chain has it. */
#define insert(...) (iptables("--check", __VA_ARGS__) ? iptables("--insert", __VA_ARGS__) : 0)

int twr_firewall_open(const struct twr_routing *routing)
{
	const char *members = TWR_TEXT("%s/%d", TWR_IPV4(twr_routing_subnet(routing->address)),
				       TWR_ROUTING_PREFIX);
	int error = 0;

	if (!twr_program_exists("iptables"))
		return 0;
	/* This fails if the chain is there. Any other cause fails the next step too. */
	iptables("--new-chain", CHAIN);
	for (unsigned int i = 0; !error && i < TWR_HALVES; i++) {
		if (*routing->halves[i])
			error = insert(CHAIN, "-i", routing->halves[i], "-s", members, "-d",
				       members, "-j", "ACCEPT");
	}
	return error ?: insert("INPUT", "-j", CHAIN) ?: insert("FORWARD", "-j", CHAIN);
}

/* Set-up and the daemon may both be at this, so only the outcome counts. */
int twr_firewall_close(void)
{
	int error = twr_program_exists("iptables") ? iptables("--list-rules", CHAIN) : -EIO;

	if (error)
		return error == -EIO ? 0 : error;
	iptables("--flush", CHAIN);
	/* A firewall that was saved and restored may have a jump twice. */
	while (!iptables("--delete", "INPUT", "-j", CHAIN))
		;
	while (!iptables("--delete", "FORWARD", "-j", CHAIN))
		;
	error = iptables("--delete-chain", CHAIN);
	if (!error || iptables("--list-rules", CHAIN) == -EIO)
		return 0;
	return twr_fail(error, "cannot remove the iptables chain " CHAIN ": %s", twr_last_error());
}
