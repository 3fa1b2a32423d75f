// SPDX-License-Identifier: MIT
#include "leave.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "daemon/core/route.h"
#include "daemon/discovery/claim.h"
#include "daemon/discovery/hello.h"
#include "daemon/discovery/members.h"
#include "daemon/discovery/peers.h"

#define PATIENCE_MS 3000
#define LOOK_MS 20

static void reply(struct twr_node *node, int client, enum twr_left_how how)
{
	struct twr_left left = { .how = how };

	twr_print(left.node, "%s", node->name);
	if (client >= 0)
		twr_reply(node, client, twr_left_format, &left);
}

/*
 * Proofs and probes have channels too, and nothing says whose a channel is. So those end, and only
 * a channel that outlasts them is a job's. rpc_server.c ends the probes. Proofs that are too few to
 * have all the channels are spared, because the job may need their rails.
 */
static void erase_unless_busy(struct twr_node *node)
{
	struct twr_membership_change *leaving = &node->change;
	struct twr_module_stats stats = { 0 };
	int error = *node->module_fault ? 0 : node->ops->stats(node, &stats);

	if (error) {
		twr_refuse(node, leaving->client, -error,
			   "twinraild cannot ask the module whether a job is running: %s",
			   strerror(-error));
	} else if (twr_claims_held(node) || (stats.channels && twr_due(node, leaving->deadline))) {
		twr_refuse(
			node, leaving->client, EBUSY,
			"a job is running on %s, and leaving would end it; 'twinrail status' lists it",
			node->name);
	} else if (stats.channels) {
		node->ops->kill_proofs(node, stats.channels);
		twr_due(node, node->now + LOOK_MS);
		return;
	} else if (twr_require_saved(node, leaving->client, NULL)) {
		leaving->erased = true;
		leaving->deadline = node->now + PATIENCE_MS;
		return;
	}
	twr_change_end(node);
}

void twr_leave_request(struct twr_node *node, int client, const struct twr_daemon_request *request)
{
	if (!twr_require_idle(node, client))
		return;
	if (node->cluster)
		twr_change_begin(node, request->ask, client, PATIENCE_MS);
	else
		reply(node, client, TWR_LEFT_NOTHING);
}

void twr_leave_confirm(struct twr_node *node, const struct twr_message *message)
{
	twr_send(node, message->half, message->mac,
		 twr_envelope(node, TWR_FRAME_FAREWELL, message->frame.source), &TWR_PACKER(1));
}

/* One that is leaving too confirms no other's leave, since it would take the news with it. */
void twr_leave_receive(struct twr_node *node, struct twr_peer *peer, struct twr_message *message)
{
	if (node->change.erased) {
		node->change.confirmed |= message->frame.type == TWR_FRAME_FAREWELL;
	} else if (message->frame.type == TWR_FRAME_LEAVE) {
		twr_members_depart(node, peer->id);
		twr_leave_confirm(node, message);
	}
}

/* It comes back, if ever, as a new node: with another id, key pair and run. */
static void finish(struct twr_node *node, enum twr_left_how how)
{
	reply(node, node->change.client, how);
	twr_change_end(node);
	twr_peers_forget(node, true);
	twr_members_start(node, NULL);
	randombytes_buf(node->run, sizeof(node->run));
	twr_claims_rekey(node);
	twr_hello_hurry(node);
	twr_log(node, "left the cluster");
}

void twr_leave_turn(struct twr_node *node)
{
	struct twr_membership_change *leaving = &node->change;
	bool alone = true, again;

	if (leaving->ask == TWR_ASK_LEAVE && !leaving->erased)
		erase_unless_busy(node);
	if (!leaving->erased)
		return;
	again = twr_every(node, &leaving->resend_at, TWR_RESEND_MS);
	twr_for_each_peer(peer, node) {
		alone = false;
		if (again && peer->ways)
			twr_peer_send(node, peer, TWR_FRAME_LEAVE, &TWR_PACKER(1));
	}
	if (alone || leaving->confirmed)
		finish(node, TWR_LEFT_CLEANLY);
	else if (twr_due(node, leaving->deadline))
		finish(node, TWR_LEFT_UNHEARD);
}
