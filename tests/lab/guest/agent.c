// SPDX-License-Identifier: MIT
/*
 * A node's process 1: runs the commands of `on`, many at once, over one serial port.
 *
 * Each side sends a job's next chunk only after the other has answered the last with TAKEN. So a
 * slow reader holds back its own job and no other.
 */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/netlink.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#define CHUNK 32768
#define PIECE 1024
#define MAX_JOBS 256
#define TWINRAIL_GROUP 61000
#define CANNOT_RUN 126
#define NOT_FOUND 127

enum frame_kind {
	START, /* a user id, a folder and the arguments, each ending in NUL */
	STDIN, /* empty at the end of input */
	STDOUT,
	STDERR,
	TAKEN,
	SIGNAL, /* one byte; SIGKILL also says that nobody reads the output any more */
	EXIT, /* one byte, as a shell reports it */
	READY,
	ROOM, /* on a terminal: another PIECE of input has been read */
};

struct header {
	uint32_t job;
	uint32_t kind;
	uint32_t size;
};

struct output {
	int fd;
	int owed; /* what the pipe held when the command ended */
};

struct job {
	uint32_t id; /* 0 in a free slot */
	pid_t pid; /* 0 once the command has ended */
	uint8_t status;
	bool unanswered;
	bool detached; /* the client has gone: what background children still write is dropped */
	int input_fd;
	char *input;
	size_t input_size;
	size_t input_done;
	struct output outputs[2];
};

static struct job jobs[MAX_JOBS];
static int port;
static bool paced;

static _Noreturn void die(const char *what)
{
	perror(what);
	_exit(CANNOT_RUN);
}

static void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (!memory)
		die("agent: calloc");
	return memory;
}

static void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static void send_frame(uint32_t job, enum frame_kind kind, const void *payload, size_t size)
{
	static char frame[sizeof(struct header) + CHUNK];
	struct header header = { job, kind, size };

	memcpy(frame, &header, sizeof(header));
	memcpy(frame + sizeof(header), payload, size);
	size += sizeof(header);
	for (size_t done = 0; done < size;) {
		ssize_t sent = write(port, frame + done, size - done);

		if (sent < 0)
			die("agent: write");
		done += sent;
	}
}

static void read_port(void *data, size_t size)
{
	static size_t uncredited;

	for (size_t done = 0; done < size;) {
		ssize_t got = read(port, (char *)data + done, size - done);

		if (got <= 0)
			die("agent: read");
		done += got;
		for (uncredited += paced ? got : 0; uncredited >= PIECE; uncredited -= PIECE)
			send_frame(0, ROOM, "", 0);
	}
}

static struct job *find_job(uint32_t id)
{
	for (struct job *job = jobs; job < jobs + MAX_JOBS; job++)
		if (job->id == id)
			return job;
	return NULL;
}

static _Noreturn void execute(char *words, size_t size)
{
	char **word = allocate(size + 1, sizeof(*word));
	uid_t user = strtoul(words, NULL, 10);
	gid_t group = TWINRAIL_GROUP;
	size_t count = 0;
	sigset_t none;
	int error;

	for (char *next = words; next < words + size; next += strlen(next) + 1)
		word[count++] = next;
	if (count < 3)
		die("agent: no command");
	setsid();
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	if (chdir(word[1]) && chdir("/"))
		die("on: chdir");
	/* The pipes become the user's too, so that /dev/stdout can be opened. */
	for (int fd = 0; user && fd <= STDERR_FILENO; fd++)
		if (fchown(fd, user, group))
			die("on: fchown");
	if (user && (setgroups(1, &group) || setgid(group) || setuid(user)))
		die("on: setuid");
	execvp(word[2], word + 2);
	error = errno;
	fprintf(stderr, "on: %s: %s\n", word[2], strerror(error));
	_exit(error == ENOENT ? NOT_FOUND : CANNOT_RUN);
}

static void refuse(uint32_t id, const char *why)
{
	uint8_t status = CANNOT_RUN;

	send_frame(id, STDERR, why, strlen(why));
	send_frame(id, EXIT, &status, 1);
}

static void start_job(uint32_t id, char *words, size_t size)
{
	struct job *job = find_job(0);
	int in[2], out[2], err[2];
	pid_t pid;

	if (!job) {
		refuse(id, "on: too many commands at once on this node\n");
		return;
	}
	if (pipe2(in, O_CLOEXEC) || pipe2(out, O_CLOEXEC) || pipe2(err, O_CLOEXEC))
		die("agent: pipe");
	pid = fork();
	if (pid < 0)
		die("agent: fork");
	if (!pid) {
		dup2(in[0], STDIN_FILENO);
		dup2(out[1], STDOUT_FILENO);
		dup2(err[1], STDERR_FILENO);
		execute(words, size);
	}
	close(in[0]);
	close(out[1]);
	close(err[1]);
	fcntl(in[1], F_SETFL, O_NONBLOCK);
	*job = (struct job){ .id = id, .pid = pid, .input_fd = in[1] };
	job->outputs[0].fd = out[0];
	job->outputs[1].fd = err[0];
	send_frame(id, TAKEN, "", 0);
}

static void drop_input(struct job *job)
{
	free(job->input);
	job->input = NULL;
}

static void signal_job(struct job *job, int number)
{
	/* Just after the fork there is no process group yet. */
	if (job->pid && kill(-job->pid, number))
		kill(job->pid, number);
	if (number == SIGKILL)
		job->detached = true;
}

static void receive_frame(void)
{
	struct header header;
	struct job *job;
	char *payload;

	read_port(&header, sizeof(header));
	payload = allocate((size_t)header.size + 1, 1);
	read_port(payload, header.size);
	job = find_job(header.job);

	if (header.kind == START) {
		start_job(header.job, payload, header.size);
	} else if (job && header.kind == TAKEN) {
		job->unanswered = false;
	} else if (job && header.kind == SIGNAL) {
		signal_job(job, payload[0]);
	} else if (job && header.kind == STDIN && !header.size) {
		close_fd(&job->input_fd);
	} else if (job && header.kind == STDIN && job->input_fd >= 0) {
		job->input = payload;
		job->input_size = header.size;
		job->input_done = 0;
		return;
	}
	free(payload);
}

static void feed_input(struct job *job)
{
	ssize_t sent = write(job->input_fd, job->input + job->input_done,
			     job->input_size - job->input_done);

	if (sent < 0 && errno != EAGAIN) {
		drop_input(job);
		close_fd(&job->input_fd);
	} else if (sent > 0 && (job->input_done += sent) == job->input_size) {
		drop_input(job);
		send_frame(job->id, TAKEN, "", 0);
	}
}

static bool may_forward(const struct job *job)
{
	return job->detached || !job->unanswered;
}

static void forward_output(struct job *job, int stream)
{
	struct output *output = &job->outputs[stream];
	static char chunk[CHUNK];
	ssize_t got = read(output->fd, chunk, sizeof(chunk));

	if (got <= 0) {
		close_fd(&output->fd);
		output->owed = 0;
	} else if (!job->detached) {
		send_frame(job->id, stream ? STDERR : STDOUT, chunk, got);
		job->unanswered = true;
		output->owed = output->owed > got ? output->owed - (int)got : 0;
	}
}

static void note_exit(struct job *job, int status)
{
	job->pid = 0;
	job->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	drop_input(job);
	close_fd(&job->input_fd);
	for (struct output *output = job->outputs; output < job->outputs + 2; output++)
		if (output->fd >= 0)
			ioctl(output->fd, FIONREAD, &output->owed);
}

static void reap(int signals)
{
	struct signalfd_siginfo info;
	int status;
	pid_t pid;

	if (read(signals, &info, sizeof(info)) < 0)
		die("agent: signalfd");
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		for (struct job *job = jobs; job < jobs + MAX_JOBS; job++)
			if (job->pid == pid)
				note_exit(job, status);
}

/* A command is over when it exits, even if children that it left behind hold its pipes. */
static void retire(struct job *job)
{
	if (job->pid)
		return;
	if (!job->detached && !job->outputs[0].owed && !job->outputs[1].owed) {
		send_frame(job->id, EXIT, &job->status, 1);
		job->detached = true;
	}
	if (job->detached && job->outputs[0].fd < 0 && job->outputs[1].fd < 0)
		job->id = 0;
}

static int listen_for_devices(void)
{
	struct sockaddr_nl kernel = { .nl_family = AF_NETLINK, .nl_groups = 1 };
	int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT);

	if (fd < 0 || bind(fd, (struct sockaddr *)&kernel, sizeof(kernel)))
		die("agent: uevent socket");
	return fd;
}

/* Stands in for the udev rule, on nodes that run no udev: those whose first process we are. */
static void handle_device_events(int fd)
{
	static const char wanted[] = "DEVNAME=twinrail";
	char event[4096];
	ssize_t size;

	while ((size = recv(fd, event, sizeof(event), MSG_DONTWAIT)) > 0)
		if (getpid() == 1 && memmem(event, size, wanted, sizeof(wanted)) &&
		    !chown("/dev/twinrail", 0, TWINRAIL_GROUP))
			chmod("/dev/twinrail", 0660);
}

static void watch_job(const struct job *job, struct pollfd *fds)
{
	for (int stream = 0; stream < 2; stream++)
		fds[stream] = (struct pollfd){ may_forward(job) ? job->outputs[stream].fd : -1,
					       POLLIN, 0 };
	fds[2] = (struct pollfd){ job->input ? job->input_fd : -1, POLLOUT, 0 };
}

static void serve_job(struct job *job, const struct pollfd *fds)
{
	/* Standard error goes first, so that a flood of output cannot hold back a complaint. */
	for (int stream = 1; stream >= 0; stream--)
		if (fds[stream].revents && may_forward(job))
			forward_output(job, stream);
	if (fds[2].revents)
		feed_input(job);
}

static void serve(int signals, int devices)
{
	struct pollfd fds[3 + 3 * MAX_JOBS] = { { port, POLLIN, 0 },
						{ signals, POLLIN, 0 },
						{ devices, POLLIN, 0 } };
	struct job *active[MAX_JOBS];
	size_t count = 0;

	for (struct job *job = jobs; job < jobs + MAX_JOBS; job++) {
		if (job->id)
			retire(job);
		if (job->id) {
			watch_job(job, fds + 3 + 3 * count);
			active[count++] = job;
		}
	}
	if (poll(fds, 3 + 3 * count, -1) < 0)
		return;
	for (size_t i = 0; i < count; i++)
		serve_job(active[i], fds + 3 + 3 * i);
	if (fds[2].revents)
		handle_device_events(devices);
	if (fds[1].revents)
		reap(signals);
	if (fds[0].revents)
		receive_frame();
}

static void make_raw(int fd)
{
	struct termios modes;

	if (tcgetattr(fd, &modes))
		return;
	cfmakeraw(&modes);
	modes.c_cflag |= CLOCAL;
	tcsetattr(fd, TCSANOW, &modes);
}

int main(int argc, char **argv)
{
	int signals, devices = listen_for_devices();
	sigset_t blocked;

	sigemptyset(&blocked);
	sigaddset(&blocked, SIGCHLD);
	sigaddset(&blocked, SIGPIPE);
	sigprocmask(SIG_BLOCK, &blocked, NULL);
	signals = signalfd(-1, &blocked, SFD_CLOEXEC);
	port = argc == 2 ? open(argv[1], O_RDWR | O_NOCTTY | O_CLOEXEC) : -1;
	if (signals < 0 || port < 0)
		die("agent: open");
	paced = isatty(port);
	make_raw(port);
	send_frame(0, READY, "", 0);
	for (;;)
		serve(signals, devices);
}
