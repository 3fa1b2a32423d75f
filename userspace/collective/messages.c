// SPDX-License-Identifier: MIT
/* The entry points for messages between two ranks. */
#include <errno.h>

#include "base/error.h"
#include "calls.h"
#include "collective/cuda/executor.h"

struct list {
	const char *name; /* of the buffer, in an error */
	const struct twr_parcel *messages;
	unsigned int count;
	bool sends;
	uint32_t peers; /* once checked */
};

static struct twr_buffer buffer_of(const struct list *list, const struct twr_parcel *message)
{
	return (struct twr_buffer){ list->name, message->data,
				    message->count * twr_type_info(message->type)->size };
}

static int check_message(const struct twr_comm *comm, struct list *list,
			 const struct twr_parcel *message, const void *stream)
{
	int error = twr_check_elements(comm, message->count, message->type);

	if (error >= 0)
		error = twr_check_rank(comm, "peer", message->peer);
	if (error)
		return error;
	if (list->peers >> message->peer & 1)
		return twr_fail(-EINVAL, "the %s name peer %d twice; make a call for each message",
				list->sends ? "sends" : "receives", message->peer);
	list->peers |= 1U << message->peer;
	return twr_check_buffer(comm, buffer_of(list, message), message->type, stream);
}

static int check_list(const struct twr_comm *comm, struct list *list, const void *stream)
{
	int error = 0;

	if (list->count && !list->messages)
		return twr_fail(-EINVAL, "%s is NULL", list->sends ? "sends" : "receives");
	for (unsigned int i = 0; !error && i < list->count; i++)
		error = check_message(comm, list, &list->messages[i], stream);
	return error;
}

/* What is received may share no byte with anything else, but for a message to itself in place. */
static int check_overlaps(const struct twr_comm *comm, const struct list *sends,
			  const struct list *receives)
{
	int rank = (int)comm->wire.rank, error = 0;

	for (unsigned int i = 0; i < receives->count; i++) {
		const struct twr_parcel *message = &receives->messages[i];
		struct twr_buffer out = buffer_of(receives, message);

		for (unsigned int j = 0; !error && j < i; j++)
			error = twr_check_apart(buffer_of(receives, &receives->messages[j]), out);
		for (unsigned int j = 0; !error && j < sends->count; j++) {
			const struct twr_parcel *sent = &sends->messages[j];

			if (sent->peer != rank || message->peer != rank ||
			    sent->data != message->data)
				error = twr_check_apart(buffer_of(sends, sent), out);
		}
	}
	return error;
}

/* A message to this rank itself is one flow, which the send begins and the receive completes. */
static int add_flows(const struct twr_comm *comm, const struct list *list, unsigned int flags,
		     struct twr_flows *flows)
{
	for (unsigned int i = 0; i < list->count; i++) {
		const struct twr_parcel *message = &list->messages[i];
		size_t bytes = buffer_of(list, message).bytes;
		char *data = bytes ? message->data : twr_nothing;
		struct twr_flow flow = {
			.in = list->sends ? data : NULL,
			.out = list->sends ? NULL : data,
			.bytes = bytes,
			.call = twr_call(TWR_COLLECTIVE_MESSAGE, message->count, message->type,
					 flags),
			.peer = message->peer,
		};
		struct twr_flow *own = flows->flows;

		twr_plan_flow(&comm->wire.layout, &flow);
		if (list->sends || flow.peer != comm->wire.rank) {
			flows->flows[flows->count++] = flow;
			continue;
		}
		while (own->peer != flow.peer)
			own++;
		if (own->call != flow.call)
			return twr_fail(
				-EINVAL,
				"this rank's send to itself and its receive differ in count or type");
		own->out = flow.out;
	}
	return 0;
}

static int exchange(struct twr_comm *comm, struct list sends, struct list receives,
		    unsigned int flags, void *stream)
{
	struct twr_flows flows = { .count = 0 };
	int error = twr_check_comm(comm);

	if (error)
		return error;
	error = check_list(comm, &sends, stream);
	if (!error)
		error = check_list(comm, &receives, stream);
	if (!error && (sends.peers ^ receives.peers) >> comm->wire.rank & 1)
		return twr_fail(
			-EINVAL,
			"peer %u is this rank, which needs the send and the receive in one twr_send_receive()",
			comm->wire.rank);
	if (!error)
		error = check_overlaps(comm, &sends, &receives);
	if (!error)
		error = add_flows(comm, &sends, flags, &flows);
	if (!error)
		error = add_flows(comm, &receives, 0, &flows);
	if (!error)
		error = twr_call_enter(comm, stream);
	if (error)
		return error;
	/* If this fails, so has the communicator, and the executor only poisons the output. */
	twr_comm_reach(comm, (sends.peers | receives.peers) & ~(1U << comm->wire.rank));
	error = stream == TWR_HOST ? twr_host_flow(comm, &flows) :
				     twr_gpu_flow(comm, &flows, stream);
	return twr_call_leave(comm, stream, error);
}

int twr_send_to(struct twr_comm *comm, const void *in, size_t count, enum twr_type type, int peer,
		void *stream)
{
	struct twr_parcel message = { (void *)in, count, type, peer };

	return exchange(comm, (struct list){ "in", &message, 1, true, 0 }, (struct list){ 0 },
			TWR_MESSAGE_ALONE, stream);
}

int twr_receive_from(struct twr_comm *comm, void *out, size_t count, enum twr_type type, int peer,
		     void *stream)
{
	struct twr_parcel message = { out, count, type, peer };

	return exchange(comm, (struct list){ .sends = true },
			(struct list){ "out", &message, 1, false, 0 }, 0, stream);
}

int twr_send_receive(struct twr_comm *comm, const struct twr_parcel *sends, unsigned int send_count,
		     const struct twr_parcel *receives, unsigned int receive_count, void *stream)
{
	return exchange(comm, (struct list){ "a send's data", sends, send_count, true, 0 },
			(struct list){ "a receive's data", receives, receive_count, false, 0 }, 0,
			stream);
}
