// SPDX-License-Identifier: MIT
#include "server.h"

#include <errno.h>
#include <grp.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "edge.h"
#include "jobs.h"
#include "lib/error.h"
#include "log.h"
#include "tenant.h"

#define CLIENTS_PER_USER 512
#define CLIENTS_FOR_ROOT 64

static int fail(const struct twr_server *server, const char *verb)
{
	return twr_fail(-errno, "cannot %s the socket %s: %s", verb, server->address.sun_path,
			strerror(errno));
}

/* Removes the socket of a daemon that has gone, and nothing else. */
static int clear_path(const struct twr_server *server)
{
	const char *path = server->address.sun_path;
	struct stat found;
	bool dead;
	int fd;

	if (lstat(path, &found))
		return 0;
	if (!S_ISSOCK(found.st_mode))
		return twr_fail(-ENOTSOCK, "%s is in the way, and is not a socket", path);
	fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return fail(server, "probe");
	dead = connect(fd, (const struct sockaddr *)&server->address, sizeof(server->address)) &&
	       errno == ECONNREFUSED;
	close(fd);
	if (!dead)
		return twr_fail(-EADDRINUSE, "another twinraild is running, at %s", path);
	return unlink(path) ? fail(server, "replace") : 0;
}

static int listen_at(struct twr_server *server)
{
	const struct group *group = getgrnam(TWR_GROUP);
	struct sockaddr_un folder = server->address;
	const char *path = server->address.sun_path;
	mode_t mask = umask(0022);
	int error = 0;

	mkdir(dirname(folder.sun_path), 0755);
	umask(0117);
	if (bind(server->listener, (const struct sockaddr *)&server->address,
		 sizeof(server->address)))
		error = fail(server, "make");
	umask(mask);
	if (error)
		return error;
	if (!group)
		twr_say("there is no group %s, so only root can use %s", TWR_GROUP, path);
	else if (lchown(path, -1, group->gr_gid))
		twr_say("cannot give %s to the group %s: %s", path, TWR_GROUP, strerror(errno));
	return listen(server->listener, SOMAXCONN) ? fail(server, "listen on") : 0;
}

int twr_server_open(struct twr_server *server)
{
	int error = twr_daemon_address(&server->address);

	if (!error)
		error = clear_path(server);
	if (error)
		return error;
	server->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	return server->listener < 0 ? fail(server, "open") : listen_at(server);
}

static void dismiss(struct twr_client *client)
{
	close(client->fd);
	free(client->job);
	client->job = NULL;
}

void twr_server_close(struct twr_server *server)
{
	unlink(server->address.sun_path);
	close(server->listener);
	while (server->count)
		dismiss(&server->clients[--server->count]);
}

unsigned int twr_server_watch(const struct twr_server *server, struct pollfd *polls)
{
	polls[0] = (struct pollfd){ .fd = server->listener, .events = POLLIN };
	for (unsigned int i = 0; i < server->count; i++) {
		const struct twr_client *client = &server->clients[i];

		polls[1 + i] = (struct pollfd){
			.fd = client->fd,
			.events = client->asked && !client->job ? POLLRDHUP : POLLRDHUP | POLLIN,
		};
	}
	return 1 + server->count;
}

void twr_server_reply(int client, const uint8_t *reply, size_t size)
{
	if (send(client, reply, size, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		shutdown(client, SHUT_RDWR);
}

static bool has_room(const struct twr_server *server, uid_t uid)
{
	unsigned int own = 0;

	for (unsigned int i = 0; i < server->count; i++)
		own += server->clients[i].uid == uid;
	if (!uid)
		return server->count < TWR_MAX_CLIENTS;
	return own < CLIENTS_PER_USER && server->count < TWR_MAX_CLIENTS - CLIENTS_FOR_ROOT;
}

static void admit(struct twr_server *server, struct twr_node *node)
{
	int fd = accept4(server->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct ucred peer = { .uid = -1 };
	socklen_t size = sizeof(peer);

	if (fd < 0)
		return;
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
	if (has_room(server, peer.uid)) {
		server->clients[server->count++] =
			(struct twr_client){ .fd = fd, .pid = peer.pid, .uid = peer.uid };
		return;
	}
	twr_refuse(node, fd, EMFILE,
		   "twinraild has too many connections: at most %d for a user, and %d in all",
		   CLIENTS_PER_USER, TWR_MAX_CLIENTS);
	close(fd);
}

/* Returns whether the request was a verbs domain's. The client then has no descriptor, or a refusal. */
static bool hand_over(const struct twr_server *server, struct twr_client *client,
		      struct twr_node *node, struct twr_unpacker request)
{
	int error;

	if (twr_unpack(&request, 2) != TWR_SOCKET_VERSION ||
	    twr_unpack(&request, 2) != TWR_ASK_TENANT)
		return false;
	if (!server->tenants) {
		twr_refuse(node, client->fd, ENODEV, "twinraild is set to 'backend = kernel'");
		return true;
	}
	error = twr_tenants_admit(server->tenants, client->fd, client->uid, client->pid);
	if (error == -EMFILE)
		twr_refuse(node, client->fd, EMFILE, "a user may have at most %d verbs domains",
			   TWR_USER_TENANTS);
	else if (error)
		twr_refuse(node, client->fd, -error, "twinraild cannot take a verbs domain: %s",
			   strerror(-error));
	else
		client->fd = -1;
	return true;
}

static void take_request(const struct twr_server *server, struct twr_client *client,
			 struct twr_node *node)
{
	uint8_t request[TWR_REQUEST_MAX];
	ssize_t size = recv(client->fd, request, sizeof(request), 0);

	if (size < 0)
		return;
	client->asked = true;
	if (hand_over(server, client, node, (struct twr_unpacker){ .data = request, .left = size }))
		return;
	if (!twr_jobs_request(server, client, request, size))
		twr_node_request(node, client->fd, !client->uid, request, size);
}

/* Hang-ups go first, so that a claim that has just ended is no obstacle to the next. */
void twr_server_serve(struct twr_server *server, const struct pollfd *polls, struct twr_node *node)
{
	unsigned int kept = 0;

	for (unsigned int i = 0; i < server->count; i++) {
		if (polls[1 + i].revents & ~POLLIN) {
			twr_node_hangup(node, server->clients[i].fd);
			dismiss(&server->clients[i]);
		}
	}
	for (unsigned int i = 0; i < server->count; i++) {
		struct twr_client *client = &server->clients[i];

		if (polls[1 + i].revents == POLLIN && client->job)
			twr_jobs_receive(client);
		else if (polls[1 + i].revents == POLLIN)
			take_request(server, client, node);
	}
	for (unsigned int i = 0; i < server->count; i++) {
		if (!(polls[1 + i].revents & ~POLLIN) && server->clients[i].fd >= 0)
			server->clients[kept++] = server->clients[i];
	}
	server->count = kept;
	if (polls[0].revents)
		admit(server, node);
}
