// SPDX-License-Identifier: MIT
/*
 * mlx5's rules, between the verbs backend and soft-RoCE. Linking this into a program is all it
 * takes. A call that breaks a rule ends the program with "broke rule <subject>: <how>".
 *
 * Two variables make the NIC misbehave as a real one may:
 *   RULES_INLINE  grant no more inline bytes than this
 *   RULES_FATAL   each time that this file appears, it is removed and every open device fails
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/wait.h"
#include "lib/backend.h"
#include "lib/verbs/api.h"

#define MOST_INLINE 248
#define LEAST_TIMEOUT 16 /* 268 ms; the firmware silently raises anything shorter */
#define PROBE_MS 400
#define MOST_SLOTS 1024
#define MOST 256 /* of each kind of thing */

static struct twr_ibv real;
static struct ibv_context_ops provider;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct device {
	struct ibv_context *context;
	int alarm[2]; /* a pipe, which stands in for its async_fd */
	uint64_t probed_ns; /* each is new when it is opened, with its driver still at work */
	bool dead;
} devices[MOST];

static struct ibv_mr *mrs[MOST];

static struct send_queue {
	struct ibv_qp *qp;
	uint32_t depth, max_inline, posted, freed;
	bool signalled[MOST_SLOTS];
} queues[MOST];

/* The first entry of @table for which @condition holds of `it`, or NULL. */
#define FIND(table, condition)                              \
	({                                                  \
		__typeof__(&(table)[0]) it = (table);       \
		pthread_mutex_lock(&lock);                  \
		while (it < (table) + MOST && !(condition)) \
			it++;                               \
		pthread_mutex_unlock(&lock);                \
		it < (table) + MOST ? it : NULL;            \
	})

static void require(bool kept, const char *subject, const char *how)
{
	if (kept)
		return;
	fprintf(stderr, "broke rule %s: %s\n", subject, how);
	_exit(EXIT_FAILURE);
}

static bool is_dead(const struct ibv_context *context)
{
	return __atomic_load_n(&FIND(devices, it->context == context)->dead, __ATOMIC_RELAXED);
}

/* Memory */

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *address, size_t length, int access)
{
	struct ibv_mr *mr;

	require(!(access & IBV_ACCESS_RELAXED_ORDERING), "ordering",
		"a region has relaxed ordering");
	require(twr_monotonic_ns() >= FIND(devices, it->context == pd->context)->probed_ns,
		"new device", "a registration before the probe has ended");
	if (is_dead(pd->context)) {
		errno = EIO;
		return NULL;
	}
	mr = real.reg_mr(pd, address, length, access);
	*FIND(mrs, !*it) = mr;
	return mr;
}

static int dereg_mr(struct ibv_mr *mr)
{
	bool dead = is_dead(mr->context);

	FIND(mrs, *it == mr && !(*it = NULL));
	return real.dereg_mr(mr) ?: dead ? EIO : 0;
}

static bool covers(const struct ibv_mr *mr, const struct ibv_qp *qp, const struct ibv_sge *sge)
{
	return mr && mr->pd == qp->pd && mr->lkey == sge->lkey &&
	       sge->addr >= (uintptr_t)mr->addr &&
	       sge->addr + sge->length <= (uintptr_t)mr->addr + mr->length;
}

/* Queue pairs */

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	const char *limit = getenv("RULES_INLINE");
	struct ibv_qp_cap asked = init->cap;
	struct ibv_qp *qp;

	require(asked.max_inline_data <= MOST_INLINE, "inline", "more than 248 bytes asked for");
	require((uint32_t)init->send_cq->cqe >= asked.max_send_wr, "full send queue",
		"its completions can overrun their queue");
	qp = real.create_qp(pd, init);
	if (!qp)
		return NULL;
	init->cap.max_inline_data = limit ? strtoul(limit, NULL, 10) : asked.max_inline_data;
	init->cap.max_send_wr = asked.max_send_wr;
	*FIND(queues, !it->qp) = (struct send_queue){ .qp = qp,
						      .depth = init->cap.max_send_wr,
						      .max_inline = init->cap.max_inline_data };
	return qp;
}

static int destroy_qp(struct ibv_qp *qp)
{
	bool dead = is_dead(qp->context);

	FIND(queues, it->qp == qp && !(it->qp = NULL));
	/* The driver has freed it, and the library's part of it stays. */
	if (dead) {
		real.modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
		return EIO;
	}
	return real.destroy_qp(qp);
}

static int modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	require(!(mask & IBV_QP_AV) || (attr->ah_attr.is_global && attr->ah_attr.grh.hop_limit),
		"destination MAC", "no GID to find it by, or no hop limit");
	require(!(mask & IBV_QP_TIMEOUT) || attr->timeout >= LEAST_TIMEOUT, "time-outs",
		"none, or shorter than the firmware allows");
	require(!(mask & IBV_QP_RETRY_CNT) || attr->retry_cnt < 7, "time-outs",
		"retries never end");
	return is_dead(qp->context) ? EIO : real.modify_qp(qp, attr, mask);
}

static void check_send(const struct send_queue *queue, const struct ibv_send_wr *wr)
{
	require(wr->opcode == IBV_WR_RDMA_WRITE || wr->opcode == IBV_WR_SEND, "atomics",
		"an operation other than a write or a send");
	for (const struct ibv_sge *sge = wr->sg_list; sge < wr->sg_list + wr->num_sge; sge++) {
		require(sge->length, "other buffers", "a length of zero means 2 GiB");
		if (wr->send_flags & IBV_SEND_INLINE)
			require(sge->length <= queue->max_inline, "inline",
				"more than was granted");
		else
			require(FIND(mrs, covers(*it, queue->qp, sge)), "other buffers",
				"data from outside a region of this device");
	}
}

/* A device that has failed takes every post, and completes none. */
static int post_send(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
	struct send_queue *queue = FIND(queues, it->qp == qp);

	require(queue, "fatal error", "a post on a queue pair that has been destroyed");
	for (const struct ibv_send_wr *wr = first; wr; wr = wr->next) {
		check_send(queue, wr);
		require(queue->posted - queue->freed < queue->depth, "full send queue",
			"no slot is free");
		queue->signalled[queue->posted++ % MOST_SLOTS] = wr->send_flags & IBV_SEND_SIGNALED;
	}
	return is_dead(qp->context) ? 0 : provider.post_send(qp, first, bad);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	require(FIND(mrs, covers(*it, qp, wr->sg_list)), "other buffers",
		"a receive buffer is outside the regions of this device");
	return provider.post_recv(qp, wr, bad);
}

static int poll_cq(struct ibv_cq *cq, int entries, struct ibv_wc *wc)
{
	struct send_queue *queue = FIND(queues, it->qp && it->qp->send_cq == cq);
	int count = is_dead(cq->context) ? 0 : provider.poll_cq(cq, entries, wc);

	/* A completion frees its own slot, and those of the unsignalled requests before it. */
	for (int i = 0; queue && i < count; i++)
		while (queue->freed != queue->posted)
			if (queue->signalled[queue->freed++ % MOST_SLOTS])
				break;
	return count;
}

/* Devices */

static struct ibv_context *open_device(struct ibv_device *which)
{
	struct ibv_context *context = real.open_device(which);
	uint64_t probed_ns = twr_deadline_after(PROBE_MS);
	int ends[2];

	if (!context)
		return NULL;
	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) || futimens(context->cmd_fd, NULL))
		abort();
	*FIND(devices, !it->context) =
		(struct device){ context, { ends[0], ends[1] }, probed_ns, false };
	provider = context->ops;
	context->ops.post_send = post_send;
	context->ops.post_recv = post_recv;
	context->ops.poll_cq = poll_cq;
	return context;
}

static int close_device(struct ibv_context *context)
{
	struct device *device = FIND(devices, it->context == context && !(it->context = NULL));

	close(device->alarm[0]);
	close(device->alarm[1]);
	return real.close_device(context);
}

static int get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	char alarm;

	*event = (struct ibv_async_event){ .event_type = IBV_EVENT_DEVICE_FATAL };
	return read(FIND(devices, it->context == context)->alarm[0], &alarm, 1) == 1 ? 0 : -1;
}

/* In place of the C library's. The real async_fd has to stay, since the kernel is given it. */
int poll(struct pollfd *fds, nfds_t count, int ms)
{
	const struct timespec limit = { ms / 1000, ms % 1000 * 1000000L };
	struct pollfd watched[MOST];
	int result;

	if (count > MOST)
		abort();
	for (nfds_t i = 0; i < count; i++) {
		struct device *device =
			FIND(devices, it->context && it->context->async_fd == fds[i].fd);

		watched[i] = fds[i];
		if (device)
			watched[i].fd = device->alarm[0];
	}
	result = ppoll(watched, count, ms < 0 ? NULL : &limit, NULL);
	for (nfds_t i = 0; i < count; i++)
		fds[i].revents = watched[i].revents;
	return result;
}

static void *await_failures(void *path)
{
	for (;; usleep(20000)) {
		if (unlink(path))
			continue;
		pthread_mutex_lock(&lock);
		for (struct device *device = devices; device < devices + MOST; device++) {
			if (device->context && write(device->alarm[1], "", 1) == 1)
				__atomic_store_n(&device->dead, true, __ATOMIC_RELAXED);
		}
		pthread_mutex_unlock(&lock);
	}
	return NULL;
}

static __attribute__((constructor)) void install(void)
{
	char *path = getenv("RULES_FATAL");
	pthread_t thread;

	if (twr_verbs_check() || (path && pthread_create(&thread, NULL, await_failures, path)))
		abort();
	real = twr_ibv;
	twr_ibv.open_device = open_device;
	twr_ibv.close_device = close_device;
	twr_ibv.get_async_event = get_async_event;
	twr_ibv.reg_mr = reg_mr;
	twr_ibv.dereg_mr = dereg_mr;
	twr_ibv.create_qp = create_qp;
	twr_ibv.destroy_qp = destroy_qp;
	twr_ibv.modify_qp = modify_qp;
}
