// SPDX-License-Identifier: MIT
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <syslog.h>
#include <unistd.h>

#include "base/error.h"
#include "base/process.h"
#include "base/sysfs.h"
#include "base/wait.h"
#include "beacon.h"
#include "control/status.h"
#include "daemon.h"
#include "protocol.h"
#include "setup/engines/engines.h"
#include "transaction.h"

struct agent {
	struct twr_transaction transaction;
	struct twr_beacon beacon;
	bool locked, begun;
	uint8_t request[TWR_AGENT_MESSAGE_MAX], body[TWR_AGENT_MESSAGE_MAX],
		reply[TWR_AGENT_MESSAGE_MAX];
	struct twr_unpacker in;
	struct twr_packer out;
};

static int garbled(void)
{
	return twr_fail(-EBADMSG, "its agent was sent a garbled request");
}

/* The halves' links as they are now. */
static void read_links(const struct agent *agent, struct twr_net_link links[TWR_HALVES])
{
	twr_auto(twr_net_free) struct twr_net net = { 0 };

	twr_net_read(&net);
	for (unsigned int i = 0; i < TWR_HALVES; i++) {
		const struct twr_net_link *link = twr_net_link_at(
			&net, agent->transaction.found.halves[i].state.link.ifindex);

		links[i] = link ? *link : (struct twr_net_link){ 0 };
	}
}

static int survey(struct agent *agent)
{
	struct twr_transaction *transaction = &agent->transaction;
	int error = agent->begun		       ? 0 :
		    twr_transaction_begin(transaction) ?:
							 twr_beacon_open(&agent->beacon);

	agent->begun = !error;
	error = error ?: twr_gather(&transaction->found, &transaction->record);
	twr_pack_fields(&agent->out, twr_survey_format, &transaction->found.survey);
	return error;
}

static int wake(struct agent *agent)
{
	return twr_transaction_wake(&agent->transaction);
}

static int beacon(struct agent *agent)
{
	uint64_t round = twr_unpack(&agent->in, 8);
	unsigned int self = twr_unpack(&agent->in, 1);
	struct twr_net_link links[TWR_HALVES];

	read_links(agent, links);
	twr_beacon_exchange(&agent->beacon, links, round, self);
	twr_reception_pack(&agent->out, &agent->beacon.heard);
	return 0;
}

static int arp(struct agent *agent)
{
	struct twr_prefix addresses[TWR_HALVES] = { 0 };
	struct twr_net_link links[TWR_HALVES];

	for (unsigned int i = 0; i < TWR_HALVES; i++)
		twr_unpack_fields(&agent->in, twr_ipv4_format, &addresses[i]);
	read_links(agent, links);
	twr_pack(&agent->out, twr_addresses_taken(links, addresses), 1);
	return 0;
}

static int confirm(struct agent *agent)
{
	return twr_transaction_confirm(&agent->transaction);
}

static int widen(struct agent *agent)
{
	return twr_transaction_widen(&agent->transaction, twr_unpack(&agent->in, 1));
}

static int apply(struct agent *agent)
{
	struct twr_change changes[TWR_HALVES] = { 0 };
	uint32_t address;

	for (unsigned int i = 0; i < TWR_HALVES; i++)
		twr_unpack_fields(&agent->in, twr_change_format, &changes[i]);
	/* An earlier release sends none. */
	address = agent->in.left ? twr_unpack(&agent->in, 4) : 0;
	return agent->in.bad ? garbled() :
			       twr_transaction_apply(&agent->transaction, changes, address);
}

static int invite(struct agent *agent)
{
	char token[TWR_TOKEN_SIZE] = "";
	int error = agent->transaction.found.survey.cluster ?
			    0 :
			    twr_transaction_note_join(&agent->transaction);

	error = error ?: twr_setup_invite(token);
	twr_pack_text(&agent->out, token);
	return error;
}

static int join(struct agent *agent)
{
	char token[TWR_TOKEN_SIZE];

	twr_unpack_into(&agent->in, token);
	return twr_transaction_note_join(&agent->transaction) ?: twr_setup_join(token);
}

static int rails(struct agent *agent)
{
	struct twr_status status;
	int error = twr_transaction_check(&agent->transaction) ?: twr_daemon_status(&status, 0);

	if (error)
		return error;
	twr_status_pack(&agent->out, &status);
	free(status.peers);
	return 0;
}

static int commit(struct agent *agent)
{
	twr_auto_words hosts = { 0 };
	char host[TWR_HOST_TEXT];

	for (unsigned int left = twr_unpack_count(&agent->in, TWR_MAX_NODES); left; left--) {
		twr_unpack_into(&agent->in, host);
		twr_words_add(&hosts, host);
	}
	return agent->in.bad ? garbled() : twr_transaction_commit(&agent->transaction, &hosts);
}

static int roll_back(struct agent *agent)
{
	return twr_transaction_roll_back(&agent->transaction);
}

static int undo(struct agent *agent)
{
	return twr_transaction_undo(&agent->transaction);
}

static int engines(struct agent *agent)
{
	twr_auto(twr_engines_free) struct twr_engines_report report = { 0 };
	bool on = twr_unpack(&agent->in, 1), for_real = twr_unpack(&agent->in, 1);
	int error = agent->begun || agent->locked ? 0 : twr_transaction_lock();

	agent->locked = !error;
	error = error ?: agent->in.bad ? garbled() : twr_engines_switch(&report, on, for_real);
	twr_engines_pack(&agent->out, &report);
	return error;
}

static bool serve(struct agent *agent, unsigned int order)
{
	static int (*const orders[])(struct agent *) = {
		[TWR_ORDER_SURVEY] = survey,	   [TWR_ORDER_WAKE] = wake,
		[TWR_ORDER_BEACON] = beacon,	   [TWR_ORDER_ARP] = arp,
		[TWR_ORDER_CONFIRM] = confirm,	   [TWR_ORDER_WIDEN] = widen,
		[TWR_ORDER_APPLY] = apply,	   [TWR_ORDER_INVITE] = invite,
		[TWR_ORDER_JOIN] = join,	   [TWR_ORDER_RAILS] = rails,
		[TWR_ORDER_COMMIT] = commit,	   [TWR_ORDER_UNDO] = undo,
		[TWR_ORDER_ROLL_BACK] = roll_back, [TWR_ORDER_ENGINES] = engines,
	};
	struct twr_packer reply = { .data = agent->reply, .size = sizeof(agent->reply) };
	int error;

	agent->out = (struct twr_packer){ .data = agent->body, .size = sizeof(agent->body) };
	if (order >= TWR_LENGTH(orders))
		error = twr_fail(-EOPNOTSUPP, "its Twinrail %s does not know order %u; upgrade it",
				 TWR_RELEASE, order);
	else if (!agent->begun && order != TWR_ORDER_SURVEY && order != TWR_ORDER_ENGINES)
		error = garbled();
	else
		error = orders[order](agent);
	twr_pack(&reply, -error, 2);
	twr_pack_text(&reply, error ? twr_last_error() : "");
	twr_pack_bytes(&reply, agent->out.data, error ? 0 : agent->out.length);
	return twr_message_send(STDOUT_FILENO, &reply, twr_deadline_after(TWR_AGENT_SILENCE_MS));
}

static void greet(void)
{
	struct stat network = { 0 };
	char boot[TWR_BOOT_ID_SIZE];

	twr_sysfs_read(boot, sizeof(boot), "/proc/sys/kernel/random/boot_id");
	stat("/proc/self/ns/net", &network);
	dprintf(STDOUT_FILENO, "\n" TWR_AGENT_GREETING "%d %s/%ju\n", TWR_AGENT_VERSION, boot,
		(uintmax_t)network.st_ino);
}

static void work(struct agent *agent)
{
	bool alive = true;

	greet();
	while (alive) {
		int patience =
			twr_transaction_is_open(&agent->transaction) ? TWR_AGENT_SILENCE_MS : -1;
		unsigned int order;

		if (!twr_message_receive(STDIN_FILENO, agent->request, &agent->in,
					 twr_deadline_after(patience)))
			return;
		order = twr_unpack(&agent->in, 1);
		alive = order == TWR_ORDER_PING || serve(agent, order);
	}
}

/* Nobody may be listening any more, so the log is told. */
static int recover(struct agent *agent)
{
	bool open = twr_transaction_is_open(&agent->transaction);

	openlog("twinrail", 0, LOG_DAEMON);
	if (twr_transaction_end(&agent->transaction)) {
		syslog(LOG_ERR, "set-up was cut short, and could not roll back: %s",
		       twr_last_error());
		return EXIT_FAILURE;
	}
	if (open)
		syslog(LOG_NOTICE, "set-up was cut short, and has rolled back");
	return EXIT_SUCCESS;
}

/*
 * Two processes, so that one is left to roll back if either is killed. The signals that end a
 * session are ignored: its end shows as the end of the input.
 */
static int guard(struct agent *agent)
{
	int status;
	pid_t worker;

	signal(SIGHUP, SIG_IGN);
	signal(SIGINT, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	worker = fork();
	if (worker <= 0) {
		work(agent);
		return agent->begun ? recover(agent) : EXIT_SUCCESS;
	}
	signal(SIGTERM, SIG_IGN);
	if (waitpid(worker, &status, 0) < 0 || !WIFSIGNALED(status))
		return EXIT_SUCCESS;
	return twr_transaction_lock() ? EXIT_FAILURE : recover(agent);
}

int twr_agent_sudo(const char *subcommand)
{
	execlp("sudo", "sudo", "-S", "-p", TWR_AGENT_PROMPT, "--", twr_own_path(), subcommand,
	       "--agent", NULL);
	fprintf(stderr, "this needs root, and cannot run sudo: %s\n", strerror(errno));
	return EXIT_FAILURE;
}

int twr_agent_main(void)
{
	static struct agent agent;

	if (geteuid())
		return twr_agent_sudo("setup");
	umask(022);
	return guard(&agent);
}
