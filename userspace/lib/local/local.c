// SPDX-License-Identifier: MIT
/* The local NIC as the host sees it, and the local backend as a domain does. */
#include "local.h"

#include <stdlib.h>

#include "base/error.h"
#include "engine/wire.h"
#include "gpu/pinning.h"
#include "lib/domain.h"

static_assert(sizeof(struct twr_wire_offer) <= TWR_LOCAL_PAYLOAD &&
		      sizeof(struct twr_wire_close) <= TWR_LOCAL_PAYLOAD &&
		      TWR_ENG_MESSAGE_SIZE <= TWR_LOCAL_PAYLOAD,
	      "a packet holds any message");

static struct twr_local *local_of(struct twr_host *host)
{
	return container_of(host, struct twr_local, host);
}

static void *alloc_aligned(size_t size)
{
	void *memory = aligned_alloc(TWR_RING_ALIGN, size);

	return memory ? memset(memory, 0, size) : NULL;
}

static void nic_connect(struct twr_eng_channel *channel)
{
	twr_link_of(channel)->connect_wanted = true;
}

static bool nic_halt(struct twr_eng_channel *channel)
{
	struct twr_link *link = twr_link_of(channel);

	twr_rails_halt(link);
	twr_gate_shut(link);
	twr_service_kick(link->local);
	return true;
}

/* Each control message says all that earlier ones did, so only the newest is kept. */
static void nic_control(struct twr_eng_channel *channel, const void *message, size_t length)
{
	struct twr_link *link = twr_link_of(channel);

	memcpy(link->control, message, length);
	link->control_length = length;
	twr_service_kick(link->local);
}

static int region_create(struct twr_host *host, struct twr_eng_region **region,
			 const struct twr_eng_region *shape)
{
	int error = twr_memory_check(shape->address, shape->length);
	uint32_t key;

	if (error)
		return error;
	*region = malloc(sizeof(**region));
	if (!*region)
		return -ENOMEM;
	**region = *shape;
	key = __atomic_add_fetch(&local_of(host)->last_key, 2, __ATOMIC_RELAXED) | 1;
	for (unsigned int half = 0; half < TWR_CHANNEL_RAILS; half++)
		(*region)->keys[half].rkey = key;
	return 0;
}

static void region_destroy(struct twr_host *host, struct twr_eng_region *region)
{
	(void)host;
	free(region);
}

/* The rails are 0 and 1, each on the half of that number. */
static int channel_create(struct twr_host *host, struct twr_eng_channel **channel,
			  const struct twr_ioc_open *arg)
{
	uint32_t rails = (arg->rails ? arg->rails : ~0U) & ((1U << TWR_CHANNEL_RAILS) - 1);
	struct twr_local *local = local_of(host);
	struct twr_link *link;

	if (!rails)
		return -ENETDOWN;
	link = alloc_aligned(sizeof(*link));
	if (!link)
		return -ENOMEM;
	link->local = local;
	link->listener = link->socket = link->peer_pidfd = -1;
	link->channel.peer = TWR_LOCAL_PEER;
	for (unsigned int side = 0; side < TWR_CHANNEL_RAILS; side++) {
		struct twr_eng_rail *rail = &link->channel.rails[side];

		rail->id = rails & 1U << side ? side : TWR_NO_RAIL;
		rail->half = side;
		rail->counters = &local->counters;
		link->rails[side].link = link;
	}
	twr_list_append(&local->links, &link->node);
	*channel = &link->channel;
	return 0;
}

static void channel_destroy(struct twr_eng_channel *channel)
{
	struct twr_link *link = twr_link_of(channel);

	twr_link_hang_up(link);
	twr_list_remove(&link->node);
	free(link);
}

static int export_check(struct twr_eng_channel *channel, const struct twr_eng_region *region)
{
	struct twr_link *link = twr_link_of(channel);

	if (link->same_process || twr_block_find(link->local, region))
		return 0;
	return link->gate && READ_ONCE(link->gate->reachable) ? 0 : -EXDEV;
}

static const char *device_name(const struct twr_eng_rail *rail)
{
	return rail->half ? "local-b" : "local-a";
}

static const struct twr_nic_ops nic = {
	.engine = {
		.post = twr_rail_post,
		.poll = twr_rail_poll,
		.connect = nic_connect,
		.halt = nic_halt,
		.control = nic_control,
		.changed = twr_host_changed,
	},
	.region_create = region_create,
	.region_destroy = region_destroy,
	.channel_create = channel_create,
	.channel_destroy = channel_destroy,
	.export_check = export_check,
	.device_name = device_name,
};

static int start_threads(struct twr_local *local, struct twr_local_options options)
{
	int error = twr_host_start(&local->host, &nic, options.cpus);

	if (error)
		return error;
	error = twr_copiers_start(local, options.alone);
	if (!error)
		error = twr_service_start(local);
	if (error) {
		twr_host_stop(&local->host);
		twr_copiers_stop(local);
	}
	return error;
}

static int local_open(void **context, void *argument)
{
	const struct twr_local_options *options = argument;
	struct twr_local *local;
	struct twr_pace pace;
	int error = twr_pace_from_environment(&pace);

	if (error)
		return error;
	local = alloc_aligned(sizeof(*local));
	error = -ENOMEM;
	if (local) {
		local->pace = pace;
		/* With the usual window alone, a long latency would limit the rate. */
		local->host.engine.extra_window = (uint64_t)pace.mbit_s * pace.latency_us / 8;
		twr_list_init(&local->links);
		twr_list_init(&local->blocks);
		error = start_threads(local, options ? *options : (struct twr_local_options){ 0 });
	}
	if (error) {
		free(local);
		return twr_fail(error, "cannot start the local backend: %s", strerror(-error));
	}
	*context = local;
	return 0;
}

static void local_close(void *context)
{
	struct twr_local *local = context;

	twr_service_stop(local);
	twr_host_stop(&local->host);
	twr_copiers_stop(local);
	free(local);
}

uint64_t twr_local_busy_ns(const struct twr_domain *domain)
{
	const struct twr_local *local = domain->context;

	return domain->backend == &twr_local_backend ? READ_ONCE(local->busy_ns) : 0;
}

const struct twr_backend_ops twr_local_backend = {
	.name = "local",
	.open = local_open,
	.close = local_close,
	.call = twr_host_call,
	.alloc = twr_local_alloc,
	.free = twr_local_free,
	.rendezvous = twr_local_rendezvous,
};
