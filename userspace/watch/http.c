// SPDX-License-Identifier: MIT
#include "http.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/wait.h"

#define CLIENTS 32
#define PATIENCE_MS 10000
#define REQUEST_MAX 8192
/* However eager the clients, the daemon is asked no more often. */
#define FRESH_MS 250

struct client {
	uint64_t deadline;
	char request[REQUEST_MAX];
	char *reply; /* NULL until the request is whole */
	size_t received, size, sent;
};

struct server {
	void (*write)(FILE *out);
	char *page;
	uint64_t fresh_until;
	struct client clients[CLIENTS];
	struct pollfd polls[CLIENTS + 1]; /* the listener is last */
};

int twr_http_listen(const struct twr_endpoint *endpoint)
{
	int fd = socket(endpoint->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int error, on = 1;

	if (fd >= 0 && !setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) &&
	    !bind(fd, &endpoint->any, endpoint->size) && !listen(fd, CLIENTS))
		return fd;
	error = twr_fail(-errno, "cannot listen on %s: %m", endpoint->text);
	if (fd >= 0)
		close(fd);
	return error;
}

static void dismiss(struct server *server, unsigned int i)
{
	if (server->polls[i].fd >= 0)
		close(server->polls[i].fd);
	server->polls[i].fd = -1;
	free(server->clients[i].reply);
	memset(&server->clients[i], 0, sizeof(server->clients[i]));
}

/* With no place free the oldest goes, so idle connections cannot lock a scraper out. */
static void admit(struct server *server, int listener)
{
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	unsigned int place = 0;

	if (fd < 0)
		return;
	for (unsigned int i = 1; i < CLIENTS; i++) {
		if (server->clients[i].deadline < server->clients[place].deadline)
			place = i;
	}
	dismiss(server, place);
	server->polls[place] = (struct pollfd){ .fd = fd, .events = POLLIN };
	server->clients[place].deadline = twr_deadline_after(PATIENCE_MS);
}

static const char *page(struct server *server)
{
	size_t size;
	FILE *out;

	if (server->page && twr_deadline_left(server->fresh_until))
		return server->page;
	free(server->page);
	server->page = NULL;
	out = open_memstream(&server->page, &size);
	if (!out)
		return NULL;
	server->write(out);
	fclose(out);
	server->fresh_until = twr_deadline_after(FRESH_MS);
	return server->page;
}

static bool answer(struct server *server, struct client *client, bool whole)
{
	static const char path[] = "/metrics";
	const char *status = "200 OK", *body = "Only GET /metrics is served.\n";
	const char *target = strchrnul(client->request, ' ');
	bool head = !strncmp(client->request, "HEAD ", 5);
	int size;

	if (!whole)
		status = "431 Request Header Fields Too Large";
	else if (!head && strncmp(client->request, "GET ", 4) != 0)
		status = "405 Method Not Allowed";
	else if (strcspn(target + 1, " ?") != strlen(path) ||
		 strncmp(target + 1, path, strlen(path)) != 0)
		status = "404 Not Found";
	else
		body = page(server);
	if (!body)
		return false;
	size = asprintf(&client->reply,
			"HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
			"X-Content-Type-Options: nosniff\r\nAllow: GET, HEAD\r\n"
			"Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
			status, strlen(body), head ? "" : body);
	if (size < 0)
		client->reply = NULL;
	client->size = size;
	return size >= 0;
}

/* Returns whether there is more to do for it. */
static bool advance(struct server *server, struct client *client, struct pollfd *connection)
{
	ssize_t more;
	bool whole;

	if (client->reply) {
		more = send(connection->fd, client->reply + client->sent,
			    client->size - client->sent, MSG_NOSIGNAL);
		client->sent += more > 0 ? more : 0;
		return more < 0 ? errno == EAGAIN : client->sent < client->size;
	}
	more = recv(connection->fd, client->request + client->received,
		    REQUEST_MAX - 1 - client->received, 0);
	if (more <= 0)
		return more < 0 && errno == EAGAIN;
	client->received += more;
	whole = strstr(client->request, "\n\r\n") || strstr(client->request, "\n\n");
	if (!whole && client->received < REQUEST_MAX - 1)
		return true;
	connection->events = POLLOUT;
	return answer(server, client, whole);
}

void twr_http_serve(int listener, void (*write)(FILE *out))
{
	static struct server server;
	struct pollfd *polls = server.polls;

	server.write = write;
	for (unsigned int i = 0; i <= CLIENTS; i++)
		polls[i] = (struct pollfd){ .fd = i < CLIENTS ? -1 : listener, .events = POLLIN };
	for (bool busy = false;;) {
		if (poll(polls, CLIENTS + 1, busy ? 1000 : -1) < 0)
			continue;
		busy = polls[CLIENTS].revents;
		for (unsigned int i = 0; i < CLIENTS; i++) {
			struct client *client = &server.clients[i];

			if (polls[i].fd >= 0 &&
			    (polls[i].revents ? !advance(&server, client, &polls[i]) :
						!twr_deadline_left(client->deadline)))
				dismiss(&server, i);
			busy |= polls[i].fd >= 0;
		}
		if (polls[CLIENTS].revents)
			admit(&server, listener);
	}
}
