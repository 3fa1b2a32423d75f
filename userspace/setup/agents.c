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

void twr_agents_begin(struct twr_agents *agents, enum twr_agent_order order)
{
	twr_for_each(agent, agents->of, agents->site.count) {
		agent->request = (struct twr_packer){ .data = agent->buffer + TWR_AGENT_MESSAGE_MAX,
						      .size = REQUEST_MAX };
		twr_pack(&agent->request, order, 1);
	}
}

static int lose(struct twr_agent *agent)
{
	if (!agent->lost)
		twr_remote_close(&agent->remote);
	agent->lost = true;
	twr_print(agent->failure, "the connection was lost%s%s", *agent->remote.said ? ": " : "",
		  agent->remote.said);
	return -ECONNRESET;
}

static int take_reply(struct twr_agent *agent)
{
	int error;

	if (!twr_message_receive(agent->remote.from, agent->buffer, &agent->reply,
				 twr_deadline_after(TWR_AGENT_SILENCE_MS)))
		return lose(agent);
	error = (int)twr_unpack(&agent->reply, 2);
	twr_unpack_into(&agent->reply, agent->failure);
	return agent->reply.bad ? lose(agent) : -error;
}

/* Those who have answered must know that we are still here. */
static void ping(struct twr_agents *agents, uint64_t busy)
{
	struct twr_packer message = TWR_PACKER(1);

	twr_pack(&message, TWR_ORDER_PING, 1);
	for (unsigned int i = 0; i < agents->site.count; i++) {
		if (!(busy >> i & 1) && !agents->of[i].lost)
			twr_message_send(agents->of[i].remote.to, &message, 0);
	}
}

static void await_replies(struct twr_agents *agents, uint64_t busy, int errors[TWR_MAX_NODES])
{
	uint64_t deadline = twr_deadline_after(REPLY_MS), ping_at = 0;
	struct pollfd fds[TWR_MAX_NODES];

	while (busy) {
		if (!twr_deadline_left(ping_at)) {
			ping(agents, busy);
			ping_at = twr_deadline_after(TWR_AGENT_PING_MS);
		}
		for (unsigned int i = 0; i < agents->site.count; i++)
			fds[i] = (struct pollfd){
				.fd = busy >> i & 1 ? agents->of[i].remote.from : -1,
				.events = POLLIN,
			};
		poll(fds, agents->site.count, twr_deadline_left(ping_at));
		for (unsigned int i = 0; i < agents->site.count; i++) {
			twr_remote_listen(&agents->of[i].remote);
			if (fds[i].fd < 0 || (!fds[i].revents && twr_deadline_left(deadline)))
				continue;
			errors[i] = (fds[i].revents ? take_reply : lose)(&agents->of[i]);
			busy &= ~(1ULL << i);
		}
	}
}

int twr_agents_ask(struct twr_agents *agents, uint64_t nodes)
{
	int errors[TWR_MAX_NODES] = { 0 };
	uint64_t busy = 0;

	for (unsigned int i = 0; i < agents->site.count; i++) {
		struct twr_agent *agent = &agents->of[i];

		*agent->failure = '\0';
		if (nodes >> i & 1 && !agent->lost &&
		    twr_message_send(agent->remote.to, &agent->request,
				     twr_deadline_after(TWR_AGENT_PING_MS)))
			busy |= 1ULL << i;
		else if (nodes >> i & 1)
			errors[i] = lose(agent);
	}
	await_replies(agents, busy, errors);
	for (unsigned int i = 0; i < agents->site.count; i++) {
		if (errors[i])
			return twr_fail(errors[i], "%s: %s", agents->site.nodes[i].name,
					agents->of[i].failure);
	}
	return 0;
}

int twr_agents_order(struct twr_agents *agents, enum twr_agent_order order)
{
	twr_agents_begin(agents, order);
	return twr_agents_ask(agents, TWR_EVERY_NODE);
}

/* Gathering */

static void dismiss_last(struct twr_agents *agents)
{
	struct twr_agent *agent = &agents->of[--agents->site.count];

	twr_remote_close(&agent->remote);
	twr_engines_free(&agent->engines);
	free(agent->buffer);
}

static int survey(struct twr_agents *agents, unsigned int index)
{
	struct twr_agent *agent = &agents->of[index];
	int error;

	if (agents->unsurveyed) {
		gethostname(agents->site.nodes[index].name, TWR_NAME_SIZE - 1);
		return 0;
	}
	twr_agents_begin(agents, TWR_ORDER_SURVEY);
	error = twr_agents_ask(agents, 1ULL << index);
	if (error)
		return twr_fail(error, "%s", agent->failure);
	memset(&agents->site.nodes[index], 0, sizeof(*agents->site.nodes));
	twr_unpack_fields(&agent->reply, twr_survey_format, &agents->site.nodes[index]);
	return agent->reply.bad ? twr_fail(-EBADMSG, "its survey is garbled") : 0;
}

/* Reaching a node that is there already, by another name, is no error. */
static int enlist(struct twr_agents *agents, const char *host, bool by_name)
{
	struct twr_agent *agent = &agents->of[agents->site.count];
	int error;

	if (agents->site.count == TWR_MAX_NODES)
		return twr_fail(-E2BIG, "a cluster has at most %d nodes", TWR_MAX_NODES);
	memset(agent, 0, sizeof(*agent));
	error = (by_name ? twr_remote_open_by_name : twr_remote_open)(&agent->remote, host,
								      "setup");
	if (error)
		return error;
	agents->site.count++;
	for (const struct twr_agent *other = agents->of; other < agent; other++) {
		if (!strcmp(other->remote.machine, agent->remote.machine)) {
			dismiss_last(agents);
			return 0;
		}
	}
	agent->buffer = twr_zalloc(1, TWR_AGENT_MESSAGE_MAX + REQUEST_MAX);
	error = survey(agents, agents->site.count - 1);
	if (error)
		dismiss_last(agents);
	return error;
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

static void follow(struct twr_agents *agents, struct twr_words *tried, const char *name)
{
	const char *host;
	int error;

	if (twr_interrupted || !*name || twr_words_have(tried, name) ||
	    twr_site_find(&agents->site, name) >= 0)
		return;
	twr_words_add(tried, name);
	host = recall(agents->site.nodes, name);
	error = enlist(agents, host ?: name, !host);
	if (!error)
		return;
	agents->site.partial = true;
	twr_words_format(&agents->notes, "%s was not reached, and is left out: %s", name,
			 twr_last_error());
}

static void sort_by_name(struct twr_agents *agents)
{
	struct twr_survey *nodes = agents->site.nodes, *spare = &nodes[TWR_MAX_NODES];

	for (unsigned int i = 1; i < agents->site.count; i++) {
		for (unsigned int k = i; k && strverscmp(nodes[k - 1].name, nodes[k].name) > 0;
		     k--) {
			struct twr_agent agent = agents->of[k];

			agents->of[k] = agents->of[k - 1];
			agents->of[k - 1] = agent;
			*spare = nodes[k];
			nodes[k] = nodes[k - 1];
			nodes[k - 1] = *spare;
		}
	}
}

static void follow_all(struct twr_agents *agents, bool neighbours)
{
	const struct twr_survey *nodes = agents->site.nodes;
	twr_auto_words tried = { 0 };

	for (unsigned int i = 0; i < agents->site.count; i++) {
		twr_for_each(peer, nodes[i].peers, nodes[i].peer_count) {
			if (peer->joined || (neighbours && !peer->elsewhere))
				follow(agents, &tried, peer->name);
		}
	}
}

int twr_agents_gather(struct twr_agents *agents, const struct twr_words *hosts, bool local,
		      bool neighbours)
{
	int error;

	agents->site.nodes = twr_zalloc(TWR_MAX_NODES + 1, sizeof(*agents->site.nodes));
	agents->site.partial = local;
	error = enlist(agents, "", false);
	if (error)
		return twr_fail(error, "this node: %s", twr_last_error());
	twr_for_each_word(host, hosts) {
		error = enlist(agents, *host, false);
		if (error)
			return twr_fail(error, "%s: %s", *host, twr_last_error());
	}
	if (!local)
		follow_all(agents, neighbours);
	/* Only now do this node and any jump host show which interfaces carry our ssh sessions. */
	for (unsigned int i = 0; i + 1 < agents->site.count; i++) {
		error = survey(agents, i);
		if (error)
			return twr_fail(error, "%s: %s",
					i ? agents->of[i].remote.host : "this node",
					twr_last_error());
	}
	sort_by_name(agents);
	return twr_interrupted ? twr_fail(-EINTR, "interrupted") : 0;
}

void twr_agents_close(struct twr_agents *agents)
{
	while (agents->site.count)
		dismiss_last(agents);
	twr_remote_forget_password();
	twr_words_free(&agents->notes);
	free(agents->site.nodes);
}
