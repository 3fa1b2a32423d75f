// SPDX-License-Identifier: MIT
#include "non_member.h"

#include <stdlib.h>
#include <string.h>

#include "hello.h"
#include "members.h"

const char twr_clone_cure[] =
	"on the copy, stop twinraild, delete /var/lib/twinrail/cluster, and join again";

/* Its slot, or else an empty one, or else NULL. */
static struct twr_stranger **slot_of(struct twr_node *node, uint64_t id)
{
	struct twr_stranger **empty = NULL;

	for (unsigned int i = 0; i < TWR_MAX_STRANGERS; i++) {
		if (!node->strangers[i])
			empty = &node->strangers[i];
		else if (node->strangers[i]->id == id)
			return &node->strangers[i];
	}
	return empty;
}

static void drop(struct twr_stranger **slot)
{
	free(*slot);
	*slot = NULL;
}

const struct twr_stranger *twr_stranger_find(struct twr_node *node, uint64_t id)
{
	struct twr_stranger **slot = slot_of(node, id);

	return slot ? *slot : NULL;
}

void twr_stranger_forget(struct twr_node *node, uint64_t id)
{
	struct twr_stranger **slot = slot_of(node, id);

	if (slot)
		drop(slot);
}

void twr_strangers_turn(struct twr_node *node)
{
	for (unsigned int i = 0; i < TWR_MAX_STRANGERS; i++) {
		if (node->strangers[i] && twr_due(node, node->strangers[i]->heard_until))
			drop(&node->strangers[i]);
	}
}

void twr_strangers_stop(struct twr_node *node)
{
	for (unsigned int i = 0; i < TWR_MAX_STRANGERS; i++)
		drop(&node->strangers[i]);
}

bool twr_stranger_is_ahead(const struct twr_node *node, const struct twr_stranger *stranger)
{
	return twr_peer_find(node, stranger->id) && stranger->epoch > node->identity.lineage.epoch;
}

static const char *standing(const struct twr_node *node, const struct twr_stranger *stranger)
{
	bool member = twr_peer_find(node, stranger->id);

	if (!stranger->cluster)
		return "in no cluster; run 'twinrail join TOKEN' there";
	if (!node->cluster)
		return "in a cluster; run 'twinrail invite' there for a token";
	if (twr_has_departed(node, stranger->id))
		return "has left this cluster; run 'twinrail leave' there, and join it again";
	if (stranger->cluster == node->cluster)
		return "has not shown that it holds this cluster's key";
	if (twr_stranger_is_ahead(node, stranger))
		return "has a newer key; if this lasts, this node has been removed: run 'twinrail leave' here";
	return member ? "has yet to take the cluster's new key" : "in another cluster";
}

void twr_stranger_describe(const struct twr_node *node, const struct twr_stranger *stranger,
			   char *text, size_t size)
{
	if (stranger->version != TWR_FRAME_VERSION)
		twr_format(
			text, size,
			"incompatible version: it speaks frame version %u and this node %u; install the same release on both",
			stranger->version, TWR_FRAME_VERSION);
	else if (stranger->id == node->identity.id)
		twr_format(text, size, "has the same state file as this node; %s", twr_clone_cure);
	else if (twr_stranger_is_ahead(node, stranger) && node->save_error)
		twr_format(text, size,
			   "has a newer key, which this node cannot write to its disk: %s",
			   strerror(node->save_error));
	else if (twr_peer_find(node, stranger->id) && stranger->save_error)
		twr_format(text, size, "cannot write the cluster's new key to its disk: %s",
			   strerror(stranger->save_error));
	else
		twr_format(text, size, "%s", standing(node, stranger));
}

const struct twr_stranger *twr_stranger_heard(struct twr_node *node, struct twr_message *message)
{
	struct twr_stranger **slot = slot_of(node, message->frame.source), *stranger;
	struct twr_hello hello = { .period = TWR_HELLO_MS };
	const struct twr_frame *frame = &message->frame;
	const uint8_t *mac = message->mac;
	char note[TWR_REASON_SIZE];
	bool first, changed;

	if (!slot || (frame->version == TWR_FRAME_VERSION && !twr_hello_unpack(message, &hello)))
		return NULL;
	first = !*slot;
	if (first)
		*slot = calloc(1, sizeof(**slot));
	stranger = *slot;
	if (!stranger)
		return NULL;
	changed = stranger->cluster != frame->cluster;
	stranger->id = frame->source;
	stranger->cluster = frame->cluster;
	stranger->epoch = hello.epoch;
	stranger->save_error = hello.save_error;
	memcpy(stranger->mac, mac, TWR_MAC_SIZE);
	stranger->version = frame->version;
	stranger->hearings |= 1ULL << (message->half * TWR_HALVES + hello.place);
	stranger->ports |= 1U << message->half / 2;
	stranger->heard_until = node->now + twr_silence_ms(hello.period);
	if (*hello.host)
		twr_print(stranger->host, "%s", hello.host);
	else if (first)
		twr_print(stranger->host, "%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2],
			  mac[3], mac[4], mac[5]);
	if (first) {
		twr_stranger_describe(node, stranger, note, sizeof(note));
		twr_complain(node, "neighbour %s: %s", stranger->host, note);
	}
	if (first || changed)
		twr_hello_hurry(node);
	return stranger;
}
