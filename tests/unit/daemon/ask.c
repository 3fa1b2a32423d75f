// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "net.h"

void ask_invite(struct host *host, unsigned int seconds, char token[TWR_TOKEN_SIZE])
{
	struct twr_packer request = TWR_PACKER(16);
	struct client *client;

	twr_daemon_ask(&request, TWR_ASK_INVITE);
	twr_pack(&request, seconds, 4);
	client = client_ask(host, true, &request);
	assert_int_equal(client_wait(client), 0);
	twr_unpack_text(&client->body, token, TWR_TOKEN_SIZE);
	client_close(client);
}

struct client *ask_join(struct host *host, const char *token)
{
	struct twr_packer request = TWR_PACKER(TWR_REQUEST_MAX);

	twr_daemon_ask(&request, TWR_ASK_JOIN);
	twr_pack(&request, 30000, 4);
	twr_pack_text(&request, token);
	return client_ask(host, true, &request);
}

const struct twr_status *ask_status(struct host *host, unsigned int flags)
{
	struct twr_packer request = TWR_PACKER(16);
	static struct twr_status status;
	struct client *client;

	twr_daemon_ask(&request, TWR_ASK_STATUS);
	twr_pack(&request, flags, 4);
	client = client_ask(host, false, &request);
	assert_int_equal(client_wait(client), 0);
	free(status.peers);
	assert_int_equal(twr_status_unpack(&client->body, &status), 0);
	client_close(client);
	return &status;
}

unsigned int ask_up(struct host *host, const struct host *other)
{
	const struct twr_status *status = ask_status(host, 0);
	unsigned int mask = 0;

	for (const struct twr_status_peer *peer = status->peers;
	     peer < status->peers + status->peer_count; peer++) {
		for (unsigned int i = 0; i < peer->rail_count; i++) {
			if (!strcmp(peer->name, other->node.name) &&
			    !strcmp(peer->rails[i].state, "up"))
				mask |= 1U << peer->rails[i].id;
		}
	}
	return mask;
}

void net_join(void)
{
	char token[TWR_TOKEN_SIZE];

	ask_invite(HOST(0), 3600, token);
	for (unsigned int i = 1; i < net.count; i++) {
		struct client *client = ask_join(HOST(i), token);

		assert_int_equal(client_wait(client), 0);
		client_close(client);
	}
	net_run(1500);
}

void net_switch(unsigned int count, uint64_t seed)
{
	net_create(count, seed);
	for (unsigned int i = 0; i < count; i++)
		host_plug(HOST(i), 0, 1);
	net_join();
}

void net_ring(unsigned int count, uint64_t seed)
{
	net_create(count, seed);
	for (unsigned int i = 0; i < count; i++) {
		host_plug(HOST(i), 0, (int)i + 1);
		host_plug(HOST((i + 1) % count), 1, (int)i + 1);
	}
	net_join();
}
