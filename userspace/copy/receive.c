// SPDX-License-Identifier: MIT
/* A receiver. The first thread takes frames from the rails, and workers write them or feed them on. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/child.h"
#include "base/error.h"
#include "base/format.h"
#include "base/thread.h"
#include "copy.h"
#include "store.h"

#define NEVER UINT64_MAX
#define CUT_OFF "ssh ended the receiver's input too soon"

static struct {
	uint8_t buffer[TWR_AGENT_MESSAGE_MAX];
	struct twr_packer wants;
	struct twr_comm *comm;
	uint64_t frames;
	struct twr_frame_pool pool;
	struct twr_store store;

	struct twr_child command, guard; /* for a stream */
	pthread_t listener;
	bool deaf; /* the command has closed its input */
} self;

/* If the sender has gone, the end of our input says so. */
static void tell(const struct twr_packer *message)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&lock);
	twr_message_send(STDOUT_FILENO, message, NEVER);
	pthread_mutex_unlock(&lock);
}

static void report(enum twr_copy_news news, const char *text)
{
	struct twr_packer *message = &TWR_PACKER(2 * PATH_MAX);

	twr_pack(message, news, 1);
	twr_pack_text(message, text);
	tell(message);
}

static void complain(const char *text)
{
	report(TWR_COPY_FAILED, text);
}

static void want(const struct twr_copy_row *row)
{
	if (!self.wants.length)
		twr_pack(&self.wants, TWR_COPY_WANTS, 1);
	twr_pack_fields(&self.wants, twr_copy_row_format, row);
	if (self.wants.length + sizeof(*row) > self.wants.size) {
		tell(&self.wants);
		self.wants.length = 0;
	}
}

static void answer(void)
{
	self.wants = (struct twr_packer){ .data = self.buffer, .size = sizeof(self.buffer) };
	twr_store_survey(&self.store);
	if (self.wants.length)
		tell(&self.wants);
	report(TWR_COPY_ANSWERED, "");
}

static void *forward_output(void *unused)
{
	twr_auto_fclose FILE *output = twr_must(fdopen(self.command.streams[STDOUT_FILENO], "r"));
	char line[1024];

	while (fgets(line, sizeof(line), output)) {
		line[strcspn(line, "\n")] = '\0';
		report(TWR_COPY_PRINTED, line);
	}
	return unused;
}

/*
 * The command must not take a broken stream for a whole one, even if this process is killed. So a
 * guard holds its input open too, and kills it first unless it is given a byte.
 */
static bool start_guard(void)
{
	char whole;

	self.guard = (struct twr_child){
		.streams = { TWR_STREAM_PIPE, self.command.streams[STDIN_FILENO], TWR_STREAM_NULL },
		.own_session = true,
	};
	if (twr_child_fork(&self.guard))
		return self.guard.pid > 0;
	/* A killall that is meant for the receiver must miss it. */
	prctl(PR_SET_NAME, "twr-guard");
	signal(SIGTERM, SIG_IGN);
	if (read(STDIN_FILENO, &whole, 1) != 1)
		kill(-self.command.pid, SIGKILL);
	_exit(EXIT_SUCCESS);
}

static int start_command(char *const *words)
{
	int error;

	self.command =
		(struct twr_child){ .streams = { TWR_STREAM_PIPE, TWR_STREAM_PIPE, STDOUT_FILENO },
				    .own_session = true };
	error = twr_child_spawn(&self.command, *words, words, environ);
	if (!error && !start_guard()) {
		kill(-self.command.pid, SIGKILL);
		error = -EAGAIN;
	}
	error = error ?: twr_thread_start(&self.listener, "twinrail-copy", forward_output, NULL);
	return error ? twr_fail(error, "cannot run %s: %s", *words, strerror(-error)) : 0;
}

static void feed_command(const struct twr_copy_frame *frame)
{
	for (size_t done = 0; done < frame->length && !self.deaf;) {
		ssize_t count = write(self.command.streams[STDIN_FILENO], frame->bytes + done,
				      frame->length - done);

		__atomic_store_n(&self.deaf, count < 0, __ATOMIC_RELAXED);
		done += count;
	}
}

static void end_command(const char *name)
{
	int status;

	dprintf(self.guard.streams[STDIN_FILENO], "\n");
	twr_child_wait(&self.guard);
	close(self.command.streams[STDIN_FILENO]);
	pthread_join(self.listener, NULL);
	status = twr_child_wait(&self.command);
	if (WIFSIGNALED(status))
		complain(TWR_TEXT("%s was ended by signal %d", name, WTERMSIG(status)));
	else if (status)
		complain(TWR_TEXT("%s exited with status %d", name, WEXITSTATUS(status)));
	else if (self.deaf)
		complain(TWR_TEXT("%s stopped reading before the stream's end", name));
}

static void *write_frames(void *unused)
{
	for (struct twr_copy_frame *frame; (frame = twr_pool_get(self.pool.full));) {
		if (self.command.pid)
			feed_command(frame);
		else
			twr_store_write(&self.store, frame);
		twr_pool_put(self.pool.empty, frame);
	}
	return unused;
}

static int has_order(void)
{
	return poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, 0);
}

static void leave(void)
{
	report(TWR_COPY_LEFT, twr_last_error());
	twr_comm_destroy(self.comm);
	self.comm = NULL;
}

/* False if the sender has gone, or this node cannot use the rails. */
static bool join(void)
{
	while (!self.comm) {
		struct twr_copy_order order;
		struct twr_unpacker in;

		if (!twr_message_receive(STDIN_FILENO, self.buffer, &in, NEVER)) {
			complain(CUT_OFF);
			return false;
		}
		if (!twr_unpack_fields(&in, twr_copy_order_format, &order) ||
		    !twr_frame_join(&self.comm, &order, has_order))
			continue;
		if (!self.comm) {
			complain(twr_last_error());
			return false;
		}
		leave();
	}
	return true;
}

/* After a failure the sender repeats its frame, which may have arrived here. */
static bool take(struct twr_copy_frame *frame)
{
	while (join()) {
		int error = twr_frame_broadcast(self.comm, frame, NULL);

		if (error || twr_barrier(self.comm, TWR_HOST))
			leave();
		if (!error && frame->number == self.frames) {
			self.frames++;
			return true;
		}
	}
	return false;
}

/* NULL if the sender goes while the workers are stuck. */
static struct twr_copy_frame *await_room(void)
{
	struct pollfd fds[] = { { *self.pool.empty, POLLIN, 0 }, { STDIN_FILENO, POLLRDHUP, 0 } };

	while (poll(fds, TWR_LENGTH(fds), -1) < 0)
		;
	if (fds[0].revents)
		return twr_pool_get(self.pool.empty);
	complain(CUT_OFF);
	return NULL;
}

static bool has_given_up(void)
{
	return __atomic_load_n(&self.store.full, __ATOMIC_RELAXED) ||
	       __atomic_load_n(&self.deaf, __ATOMIC_RELAXED);
}

/* Returns whether the last frame came. */
static bool take_all(void)
{
	struct twr_copy_frame *frame;

	while ((frame = await_room()) && !has_given_up() && take(frame)) {
		bool bulk = frame->kind == TWR_FRAME_BLOCKS || frame->kind == TWR_FRAME_STREAM;

		if (frame->kind == TWR_FRAME_END)
			return true;
		if (frame->kind == TWR_FRAME_LIST)
			twr_store_list(&self.store, frame);
		if (frame->kind == TWR_FRAME_LISTED)
			answer();
		twr_pool_put(bulk ? self.pool.full : self.pool.empty, frame);
	}
	return false;
}

static void serve(bool stream, char *const *words)
{
	bool ended;

	self.store = (struct twr_store){ .want = want, .complain = complain };
	if (stream ? start_command(words) : twr_store_open(&self.store, *words)) {
		complain(twr_last_error());
		return;
	}
	/* Not sooner, since the command would inherit it. Such a write then fails with a name. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	twr_pool_fill(&self.pool, stream);
	twr_pool_start(&self.pool, write_frames, NULL);
	ended = take_all();
	twr_comm_destroy(self.comm);
	if (stream && !ended && !has_given_up())
		kill(-self.command.pid, SIGKILL);
	close(self.pool.full[1]);
	twr_for_each(thread, self.pool.threads, self.pool.workers)
		pthread_join(*thread, NULL);
	if (stream)
		end_command(*words);
	else
		twr_store_close(&self.store, ended);
}

int twr_copy_receive(void)
{
	twr_auto_words words = { 0 };
	struct twr_unpacker in;
	bool stream;

	twr_nodes_greet();
	if (!twr_message_receive(STDIN_FILENO, self.buffer, &in, NEVER))
		return EXIT_FAILURE;
	stream = twr_unpack(&in, 1);
	while (in.left && !in.bad) {
		struct twr_unpacker word = twr_unpack_record(&in);

		twr_words_format(&words, "%.*s", (int)word.left, (const char *)word.data);
	}
	if (!words.count || in.bad)
		return EXIT_FAILURE;
	serve(stream, words.at);
	report(TWR_COPY_DONE, "");
	return EXIT_SUCCESS;
}
