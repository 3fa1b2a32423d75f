// SPDX-License-Identifier: MIT
#include "agents.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/format.h"
#include "base/wait.h"

/* Longer than any order takes, with every program that it runs timing out. */
#define REPLY_MS 300000
#define REQUEST_MAX (TWR_MAX_NODES * (TWR_HOST_TEXT + 2) + 64)

void twr_crew_begin(struct twr_setup_crew *crew, enum twr_order order)
{
	for (struct twr_hand *hand = crew->hands; hand < crew->hands + crew->site.count; hand++) {
		hand->request = (struct twr_packer){ .data = hand->buffer + TWR_AGENT_MESSAGE_MAX,
						     .size = REQUEST_MAX };
		twr_pack(&hand->request, order, 1);
	}
}

static int lose(struct twr_hand *hand)
{
	if (!hand->lost)
		twr_remote_close(&hand->remote);
	hand->lost = true;
	twr_print(hand->failure, "the connection was lost%s%s", *hand->remote.said ? ": " : "",
		  hand->remote.said);
	return -ECONNRESET;
}

static int take_reply(struct twr_hand *hand)
{
	int error;

	if (!twr_message_receive(hand->remote.from, hand->buffer, &hand->reply,
				 twr_deadline_after(TWR_AGENT_SILENCE_MS)))
		return lose(hand);
	error = (int)twr_unpack(&hand->reply, 2);
	twr_unpack_into(&hand->reply, hand->failure);
	return hand->reply.bad ? lose(hand) : -error;
}

/* Those who have answered must know that we are still here. */
static void ping(struct twr_setup_crew *crew, uint64_t busy)
{
	struct twr_packer message = TWR_PACKER(1);

	twr_pack(&message, TWR_ORDER_PING, 1);
	for (unsigned int i = 0; i < crew->site.count; i++) {
		if (!(busy >> i & 1) && !crew->hands[i].lost)
			twr_message_send(crew->hands[i].remote.to, &message, 0);
	}
}

static void await_replies(struct twr_setup_crew *crew, uint64_t busy, int errors[TWR_MAX_NODES])
{
	uint64_t deadline = twr_deadline_after(REPLY_MS), ping_at = 0;
	struct pollfd fds[TWR_MAX_NODES];

	while (busy) {
		if (!twr_deadline_left(ping_at)) {
			ping(crew, busy);
			ping_at = twr_deadline_after(TWR_AGENT_PING_MS);
		}
		for (unsigned int i = 0; i < crew->site.count; i++)
			fds[i] = (struct pollfd){
				.fd = busy >> i & 1 ? crew->hands[i].remote.from : -1,
				.events = POLLIN,
			};
		poll(fds, crew->site.count, twr_deadline_left(ping_at));
		for (unsigned int i = 0; i < crew->site.count; i++) {
			twr_remote_listen(&crew->hands[i].remote);
			if (fds[i].fd < 0 || (!fds[i].revents && twr_deadline_left(deadline)))
				continue;
			errors[i] = (fds[i].revents ? take_reply : lose)(&crew->hands[i]);
			busy &= ~(1ULL << i);
		}
	}
}

int twr_crew_ask(struct twr_setup_crew *crew, uint64_t nodes)
{
	int errors[TWR_MAX_NODES] = { 0 };
	uint64_t busy = 0;

	for (unsigned int i = 0; i < crew->site.count; i++) {
		struct twr_hand *hand = &crew->hands[i];

		*hand->failure = '\0';
		if (nodes >> i & 1 && !hand->lost &&
		    twr_message_send(hand->remote.to, &hand->request,
				     twr_deadline_after(TWR_AGENT_PING_MS)))
			busy |= 1ULL << i;
		else if (nodes >> i & 1)
			errors[i] = lose(hand);
	}
	await_replies(crew, busy, errors);
	for (unsigned int i = 0; i < crew->site.count; i++) {
		if (errors[i])
			return twr_fail(errors[i], "%s: %s", crew->site.nodes[i].name,
					crew->hands[i].failure);
	}
	return 0;
}

int twr_crew_order(struct twr_setup_crew *crew, enum twr_order order)
{
	twr_crew_begin(crew, order);
	return twr_crew_ask(crew, TWR_EVERY_NODE);
}

/* Gathering */

static void dismiss_last(struct twr_setup_crew *crew)
{
	struct twr_hand *hand = &crew->hands[--crew->site.count];

	twr_remote_close(&hand->remote);
	twr_engines_free(&hand->engines);
	free(hand->buffer);
}

static int survey(struct twr_setup_crew *crew, unsigned int index)
{
	struct twr_hand *hand = &crew->hands[index];
	int error;

	if (crew->unsurveyed) {
		gethostname(crew->site.nodes[index].name, TWR_NAME_SIZE - 1);
		return 0;
	}
	twr_crew_begin(crew, TWR_ORDER_SURVEY);
	error = twr_crew_ask(crew, 1ULL << index);
	if (error)
		return twr_fail(error, "%s", hand->failure);
	twr_survey_unpack(&hand->reply, &crew->site.nodes[index]);
	return hand->reply.bad ? twr_fail(-EBADMSG, "its survey is garbled") : 0;
}

/* Reaching a node that is there already, by another name, is no error. */
static int enlist(struct twr_setup_crew *crew, const char *host)
{
	struct twr_hand *hand = &crew->hands[crew->site.count];
	int error;

	if (crew->site.count == TWR_MAX_NODES)
		return twr_fail(-E2BIG, "a cluster has at most %d nodes", TWR_MAX_NODES);
	memset(hand, 0, sizeof(*hand));
	error = twr_remote_open(&hand->remote, host);
	if (error)
		return error;
	crew->site.count++;
	for (const struct twr_hand *other = crew->hands; other < hand; other++) {
		if (!strcmp(other->remote.machine, hand->remote.machine)) {
			dismiss_last(crew);
			return 0;
		}
	}
	hand->buffer = malloc(TWR_AGENT_MESSAGE_MAX + REQUEST_MAX);
	error = hand->buffer ? survey(crew, crew->site.count - 1) :
			       twr_fail(-ENOMEM, "out of memory");
	if (error)
		dismiss_last(crew);
	return error;
}

/* A Spark's name often resolves only by mDNS. */
static int enlist_by_name(struct twr_setup_crew *crew, const char *name)
{
	char host[TWR_HOST_TEXT], first[512];
	int error = enlist(crew, name);

	if (error != -EHOSTUNREACH || strchr(name, '.') ||
	    !strstr(twr_last_error(), "resolve hostname"))
		return error;
	twr_print(first, "%s", twr_last_error());
	twr_print(host, "%s.local", name);
	error = enlist(crew, host);
	return error && strstr(twr_last_error(), "resolve hostname") ?
		       twr_fail(error, "%s", first) :
		       error;
}

/* How an earlier run from this node reached the one called @name, or NULL. */
static const char *recall(const struct twr_survey *here, const char *name)
{
	size_t length = strlen(name);

	for (unsigned int i = 0; i < here->host_count; i++) {
		if (!strncmp(here->hosts[i], name, length) && here->hosts[i][length] == '=' &&
		    here->hosts[i][length + 1])
			return here->hosts[i] + length + 1;
	}
	return NULL;
}

static void follow(struct twr_setup_crew *crew, struct twr_words *tried, const char *name)
{
	const char *host;
	int error;

	if (twr_interrupted || !*name || twr_words_have(tried, name) ||
	    twr_site_find(&crew->site, name) >= 0)
		return;
	twr_words_add(tried, name);
	host = recall(crew->site.nodes, name);
	error = host ? enlist(crew, host) : enlist_by_name(crew, name);
	if (!error)
		return;
	crew->site.partial = true;
	twr_words_format(&crew->notes, "%s was not reached, and is left out: %s", name,
			 twr_last_error());
}

static void sort_by_name(struct twr_setup_crew *crew)
{
	struct twr_survey *nodes = crew->site.nodes, *spare = &nodes[TWR_MAX_NODES];

	for (unsigned int i = 1; i < crew->site.count; i++) {
		for (unsigned int k = i; k && strverscmp(nodes[k - 1].name, nodes[k].name) > 0;
		     k--) {
			struct twr_hand hand = crew->hands[k];

			crew->hands[k] = crew->hands[k - 1];
			crew->hands[k - 1] = hand;
			*spare = nodes[k];
			nodes[k] = nodes[k - 1];
			nodes[k - 1] = *spare;
		}
	}
}

static void follow_all(struct twr_setup_crew *crew, bool neighbours)
{
	const struct twr_survey *nodes = crew->site.nodes;
	struct twr_words tried = { 0 };

	for (unsigned int i = 0; i < crew->site.count; i++) {
		for (const struct twr_survey_peer *peer = nodes[i].peers;
		     peer < nodes[i].peers + nodes[i].peer_count; peer++) {
			if (peer->joined || (neighbours && !peer->elsewhere))
				follow(crew, &tried, peer->name);
		}
	}
	twr_words_free(&tried);
}

int twr_crew_gather(struct twr_setup_crew *crew, const struct twr_words *hosts, bool local,
		    bool neighbours)
{
	int error;

	crew->site.nodes = calloc(TWR_MAX_NODES + 1, sizeof(*crew->site.nodes));
	if (!crew->site.nodes)
		return twr_fail(-ENOMEM, "out of memory");
	crew->site.partial = local;
	error = enlist(crew, "");
	if (error)
		return twr_fail(error, "this node: %s", twr_last_error());
	twr_for_each_word(host, hosts) {
		error = enlist(crew, *host);
		if (error)
			return twr_fail(error, "%s: %s", *host, twr_last_error());
	}
	if (!local)
		follow_all(crew, neighbours);
	/* Only now does this node show which of its interfaces carry our ssh sessions. */
	error = crew->site.count > 1 ? survey(crew, 0) : 0;
	if (error)
		return twr_fail(error, "this node: %s", twr_last_error());
	sort_by_name(crew);
	return twr_interrupted ? twr_fail(-EINTR, "interrupted") : 0;
}

void twr_crew_close(struct twr_setup_crew *crew)
{
	while (crew->site.count)
		dismiss_last(crew);
	twr_remote_forget_password();
	twr_words_free(&crew->notes);
	free(crew->site.nodes);
}
