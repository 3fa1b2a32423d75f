// SPDX-License-Identifier: MIT
/* Opening exported regions to the peer, and shutting them again. */
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/wait.h"
#include "local.h"

/*
 * A writer in another process may be stopped or dead inside its copy. It has a mapping of its own,
 * so giving up on it cannot fault. One that writes by address is waited for while it lives.
 */
#define WRITER_PATIENCE_MS 500

static bool may_still_write(const struct twr_link *link)
{
	struct pollfd signs[] = { { .fd = link->socket, .events = POLLRDHUP },
				  { .fd = link->peer_pidfd, .events = POLLIN } };

	return link->lent_addresses && poll(signs, 2, 1) <= 0;
}

static void wait_for_writers(struct twr_link *link)
{
	struct twr_backoff backoff = { .timeout_ms = link->same_process ? -1 : WRITER_PATIENCE_MS };

	for (unsigned int copier = 0; copier < TWR_COPIERS && !link->peer_exited; copier++) {
		const uint32_t *count = &link->gate->writers[copier].count;
		/* Pairs with a writer's entry: it sees our change, or we see it inside. */
		uint32_t seen = __atomic_load_n(count, __ATOMIC_SEQ_CST);

		/* Pairs with the writer's release as it leaves. */
		while (seen & 1 && __atomic_load_n(count, __ATOMIC_ACQUIRE) == seen &&
		       (twr_backoff_pause(&backoff) || may_still_write(link)))
			continue;
	}
}

void twr_gate_shut(struct twr_link *link)
{
	if (!link->gate)
		return;
	__atomic_store_n(&link->gate->shut, 1, __ATOMIC_SEQ_CST);
	wait_for_writers(link);
}

static uint32_t key_of(const struct twr_eng_region *region)
{
	return region->keys[0].rkey;
}

static bool is_exported(const struct twr_eng_channel *channel, uint32_t key)
{
	for (unsigned int slot = 0; slot < TWR_ENG_SLOTS; slot++)
		if (channel->exports[slot] && key_of(channel->exports[slot]) == key)
			return true;
	return false;
}

/* TWR_ENG_SLOTS if there is none. */
static unsigned int find_open(const struct twr_link *link, uint32_t key)
{
	unsigned int index = 0;

	while (index < TWR_ENG_SLOTS && link->open_keys[index] != key)
		index++;
	return index;
}

static void shut_window(struct twr_link *link, unsigned int index)
{
	struct twr_packet packet = { .type = TWR_PACKET_WINDOW, .number = index };

	__atomic_store_n(&link->gate->tickets[index], 0, __ATOMIC_SEQ_CST);
	wait_for_writers(link);
	link->open_keys[index] = 0;
	/* If this is lost, the peer only keeps a mapping for longer. */
	twr_link_send(link, &packet, -1);
}

/* There are as many windows as slots, so one is free. */
static int open_window(struct twr_link *link, const struct twr_eng_region *region)
{
	const struct twr_local_block *block =
		link->same_process ? NULL : twr_block_find(link->local, region);
	unsigned int index = find_open(link, 0);
	struct twr_packet packet = {
		.type = TWR_PACKET_WINDOW,
		.number = index,
		.window = {
			.key = key_of(region),
			.ticket = (link->last_ticket += 2) | 1,
			.address = region->address,
			.length = region->length,
			.offset = block ? region->address - (uintptr_t)block->address : 0,
		},
	};
	int error;

	link->lent_addresses |= !block;
	WRITE_ONCE(link->gate->tickets[index], packet.window.ticket);
	error = twr_link_send(link, &packet, block ? block->fd : -1);
	if (!error)
		link->open_keys[index] = key_of(region);
	return error;
}

int twr_windows_publish(struct twr_link *link)
{
	const struct twr_eng_channel *channel = &link->channel;
	int error = 0;

	for (unsigned int index = 0; index < TWR_ENG_SLOTS; index++)
		if (link->open_keys[index] && !is_exported(channel, link->open_keys[index]))
			shut_window(link, index);
	for (unsigned int slot = 0; slot < TWR_ENG_SLOTS && !error; slot++)
		if (channel->exports[slot] &&
		    find_open(link, key_of(channel->exports[slot])) == TWR_ENG_SLOTS)
			error = open_window(link, channel->exports[slot]);
	return error;
}

/* Chains that still wait for it carry its old ticket, and so will not get through the gate. */
static void release_window(struct twr_link *link, struct twr_local_window *window)
{
	if (window->mapping) {
		twr_rails_settle(link);
		munmap(window->mapping, window->mapping_length);
	}
	*window = (struct twr_local_window){ 0 };
}

int twr_window_receive(struct twr_link *link, const struct twr_packet *packet, int fd)
{
	const struct twr_packet_window *offered = &packet->window;
	uint64_t skip = offered->offset % sysconf(_SC_PAGESIZE);
	struct twr_local_window window = {
		.key = offered->key,
		.ticket = offered->ticket,
		.address = offered->address,
		.length = offered->length,
		.base = twr_pointer_to(offered->address),
	};

	if (packet->number >= TWR_ENG_SLOTS)
		return -EPROTO;
	release_window(link, &link->windows[packet->number]);
	if (!window.key)
		return 0;
	window.foreign = !link->same_process && fd < 0;
	if (window.foreign && !link->peer_pid)
		return -EPROTO;
	if (!link->same_process && !window.foreign) {
		window.mapping_length = skip + window.length;
		window.mapping = twr_shared_map(fd, offered->offset - skip, window.mapping_length);
		if (!window.mapping)
			return -errno;
		window.base = (char *)window.mapping + skip;
	}
	link->windows[packet->number] = window;
	if (packet->number >= link->window_end)
		link->window_end = packet->number + 1;
	return 0;
}

void twr_windows_release(struct twr_link *link)
{
	while (link->window_end)
		release_window(link, &link->windows[--link->window_end]);
}
