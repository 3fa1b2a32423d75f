// SPDX-License-Identifier: MIT
#include "rpc_server.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "daemon/core/peer.h"
#include "daemon/core/route.h"
#include "daemon/discovery/claim.h"
#include "rpc_client.h"

#define LEASE_MS 5000
#define MAX_CHORES 256
#define MAX_RUNNING 8 /* that gather facts; any more wait */
#define MAX_LISTING 2 /* likewise for lists of jobs, which any user may ask for */
/* Between the rounds of `doctor --probe` a node may have nothing to do. */
#define AFTER_PROBE_MS 5000

static bool is_probe(const struct twr_chore *chore)
{
	return chore->errand.kind == TWR_ERRAND_RAIL || chore->errand.kind == TWR_ERRAND_GPU;
}

static bool is_brief(const struct twr_chore *chore)
{
	return chore->errand.flags & TWR_ERRAND_BRIEF;
}

static void finish(struct twr_node *node, struct twr_chore *chore, int error, const char *failure)
{
	if (chore->task)
		node->ops->cancel(node, chore->task);
	chore->task = 0;
	chore->done = true;
	chore->error = error;
	twr_print(chore->failure, "%s", failure);
	twr_due(node, node->now + 1);
}

static void refuse(struct twr_node *node, struct twr_chore *chore, int error, const char *why)
{
	char text[TWR_REASON_SIZE];

	twr_print(text, "%s %s", node->name, why);
	finish(node, chore, error, text);
}

static void start_task(struct twr_node *node, struct twr_chore *chore)
{
	void *memory = mmap(NULL, sizeof(*chore->answer), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int task = -ENOMEM;

	if (memory != MAP_FAILED) {
		chore->answer = memory;
		task = node->ops->errand(node, chore);
		/* Later tasks, some of them unprivileged, have no business with it. */
		madvise(memory, sizeof(*chore->answer), MADV_DONTFORK);
	}
	if (task < 0)
		refuse(node, chore, -task, "cannot start a process");
	else
		chore->task = task;
}

static struct twr_chore *running_probe(const struct twr_node *node)
{
	struct twr_chore *chore = node->chores;

	while (chore && !(chore->task && is_probe(chore)))
		chore = chore->next;
	return chore;
}

bool twr_chores_idle(struct twr_node *node)
{
	struct twr_module_stats stats = { 0 };

	if (twr_claims_held(node) || running_probe(node) || node->now < node->probed_until ||
	    *node->module_fault)
		return false;
	return !node->ops->stats(node, &stats) && !stats.domains;
}

static void start_probe(struct twr_node *node, struct twr_chore *chore)
{
	struct twr_chore *other = running_probe(node);

	if (is_brief(chore) && !twr_chores_idle(node)) {
		refuse(node, chore, EAGAIN, "is not idle");
		return;
	}
	if (other && !is_brief(other)) {
		refuse(node, chore, EBUSY, "is busy with another probe");
		return;
	}
	if (other)
		refuse(node, other, EBUSY, "was asked for a full probe");
	start_task(node, chore);
}

static bool lists_jobs(const struct twr_chore *chore)
{
	return chore->errand.kind == TWR_ERRAND_JOBS;
}

static bool has_room(const struct twr_node *node, const struct twr_chore *chore)
{
	unsigned int count = 0;

	for (const struct twr_chore *other = node->chores; other; other = other->next)
		count += other->task && lists_jobs(other) == lists_jobs(chore);
	return count < (lists_jobs(chore) ? MAX_LISTING : MAX_RUNNING);
}

static void begin(struct twr_node *node, struct twr_chore *chore)
{
	if (chore->errand.kind == TWR_ERRAND_NOTHING)
		finish(node, chore, 0, "");
	else if (!chore->errand.kind || chore->errand.kind >= TWR_ERRAND_KINDS ||
		 !node->ops->errand)
		refuse(node, chore, EOPNOTSUPP,
		       "runs Twinrail " TWR_RELEASE ", which cannot do that");
	else if (is_probe(chore))
		start_probe(node, chore);
	else if (chore->errand.kind == TWR_ERRAND_ALERTS)
		start_task(node, chore);
	else
		twr_due(node, node->now + 1);
}

static struct twr_chore **find(struct twr_node *node, uint64_t asker, uint64_t serial,
			       unsigned int *passed)
{
	struct twr_chore **link = &node->chores;

	for (*passed = 0; *link && ((*link)->asker != asker || (*link)->serial != serial);
	     ++*passed)
		link = &(*link)->next;
	return link;
}

static struct twr_outcome outcome_of(const struct twr_chore *chore)
{
	struct twr_outcome outcome = { chore->done, chore->error, chore->failure,
				       strlen(chore->failure) };

	if (chore->done && !chore->error && chore->answer) {
		outcome.text = chore->answer->text;
		outcome.length = chore->answer->length;
		if (outcome.length > sizeof(chore->answer->text))
			outcome.length = 0;
	}
	return outcome;
}

struct twr_outcome twr_chore_order(struct twr_node *node, uint64_t asker, uint64_t serial,
				   const struct twr_errand *errand)
{
	static const char full[] = "twinraild has too many errands";
	unsigned int count;
	struct twr_chore **link = find(node, asker, serial, &count), *chore = *link;

	if (!chore) {
		chore = count < MAX_CHORES ? calloc(1, sizeof(*chore)) : NULL;
		if (!chore)
			return (struct twr_outcome){ true, EBUSY, full, strlen(full) };
		*link = chore;
		chore->asker = asker;
		chore->serial = serial;
		chore->errand = *errand;
		chore->deadline = node->now + TWR_ERRAND_MS;
		begin(node, chore);
	}
	chore->lease_until = node->now + LEASE_MS;
	chore->announced |= chore->done;
	return outcome_of(chore);
}

static void drop(struct twr_node *node, struct twr_chore **link)
{
	struct twr_chore *chore = *link;

	finish(node, chore, 0, "");
	if (chore->answer)
		munmap(chore->answer, sizeof(*chore->answer));
	*link = chore->next;
	free(chore);
}

void twr_chore_dismiss(struct twr_node *node, uint64_t asker, uint64_t serial)
{
	unsigned int passed;
	struct twr_chore **link = find(node, asker, serial, &passed);

	if (*link)
		drop(node, link);
}

/* Frames */

static void send_pieces(struct twr_node *node, const struct twr_peer *peer, uint64_t serial,
			struct twr_outcome outcome, size_t offset)
{
	for (unsigned int i = 0; i < TWR_PIECES && offset <= outcome.length; i++) {
		size_t left = outcome.length - offset, begin;
		struct twr_packer out = TWR_PACKER(TWR_BODY_MAX);

		twr_pack(&out, serial, 8);
		twr_pack(&out, outcome.done, 1);
		twr_pack(&out, outcome.error, 2);
		twr_pack(&out, outcome.length, 4);
		twr_pack(&out, offset, 4);
		begin = twr_pack_begin(&out);
		twr_pack_bytes(&out, outcome.text + offset,
			       left < TWR_PIECE_BYTES ? left : TWR_PIECE_BYTES);
		twr_pack_end(&out, begin);
		twr_peer_send(node, peer, TWR_FRAME_ANSWER, &out);
		if (left <= TWR_PIECE_BYTES)
			break;
		offset += TWR_PIECE_BYTES;
	}
}

void twr_chores_receive(struct twr_node *node, struct twr_peer *peer, struct twr_message *message)
{
	uint64_t serial = twr_unpack(&message->body, 8);
	size_t offset = twr_unpack(&message->body, 4);
	struct twr_errand errand;

	twr_errand_unpack(&message->body, &errand);
	if (!message->body.bad)
		send_pieces(node, peer, serial, twr_chore_order(node, peer->id, serial, &errand),
			    offset);
}

void twr_chores_receive_dismiss(struct twr_node *node, struct twr_peer *peer,
				struct twr_message *message)
{
	twr_chore_dismiss(node, peer->id, twr_unpack(&message->body, 8));
}

void twr_chores_receive_echoed(struct twr_node *node, struct twr_peer *peer,
			       struct twr_message *message)
{
	uint64_t serial = twr_unpack(&message->body, 8);

	for (struct twr_chore *chore = node->chores; chore; chore = chore->next) {
		if (chore->serial == serial)
			twr_echoes_count(node, &chore->echoes, peer, message->body);
	}
}

/* Time */

void twr_chores_task_ended(struct twr_node *node, int task, const char *failure)
{
	for (struct twr_chore *chore = node->chores; chore; chore = chore->next) {
		int error;

		if (chore->task != task)
			continue;
		chore->task = 0;
		error = chore->answer->error > 0 && chore->answer->error < 256 ?
				chore->answer->error :
				EIO;
		finish(node, chore, failure ? error : 0, failure ? failure : "");
	}
}

static void advance(struct twr_node *node, struct twr_chore *chore)
{
	if (is_probe(chore) && !is_brief(chore))
		node->probed_until = node->now + AFTER_PROBE_MS;
	if (twr_due(node, chore->deadline))
		refuse(node, chore, ETIMEDOUT, "did not finish in time");
	else if (is_probe(chore) && twr_claims_held(node))
		refuse(node, chore, EBUSY, "has a job starting");
	else if (!chore->task &&
		 (lists_jobs(chore) || twr_echoes_turn(node, &chore->echoes, chore->serial)) &&
		 has_room(node, chore))
		start_task(node, chore);
}

void twr_chores_turn(struct twr_node *node)
{
	for (struct twr_chore **link = &node->chores, *chore; (chore = *link);) {
		const struct twr_peer *asker = twr_peer_find(node, chore->asker);

		if (twr_due(node, chore->lease_until)) {
			drop(node, link);
			continue;
		}
		if (!chore->done)
			advance(node, chore);
		if (chore->done && !chore->announced && asker)
			send_pieces(node, asker, chore->serial, outcome_of(chore), 0);
		chore->announced = chore->done;
		link = &chore->next;
	}
}

void twr_chores_stop(struct twr_node *node)
{
	while (node->chores)
		drop(node, &node->chores);
}
