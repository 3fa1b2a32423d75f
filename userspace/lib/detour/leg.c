// SPDX-License-Identifier: MIT
#include "leg.h"

#include <sched.h>
#include <time.h>

#include "base/error.h"
#include "base/wait.h"
#include "lib/domain.h"

#define DEPTH 512U
#define DETAIL_BITS 24
/* As long as the poller stays up, since decoding has gaps. */
#define SPIN_NS TWR_NS_PER_S
#define NAP_NS TWR_NS_PER_MS

int twr_leg_open(struct twr_leg *leg, struct twr_domain *domain, const char *peer,
		 const uint8_t secret[TWR_SECRET_SIZE])
{
	/* It is the channel inside the tunnel that heals, over whichever route there is by then. */
	struct twr_channel_options options = { .size = sizeof(options),
					       .flags = TWR_OPEN_NO_HEALING };
	int error = twr_ring_create(domain, &leg->ring, 1, DEPTH, 0);

	if (!error)
		error = twr_region_alloc(domain, &leg->region, sizeof(*leg->inbox),
					 TWR_REGION_REMOTE);
	if (error)
		return error;
	leg->inbox = leg->region->memory.address;
	return twr_channel_open(leg->ring, &leg->channel, peer, secret, &options);
}

int twr_leg_tend(struct twr_leg *leg)
{
	struct twr_channel *channel = leg->channel;
	size_t length;
	int error = twr_channel_check(channel);

	if (error || leg->up || TWR_STATUS_STATE(twr_channel_status(channel)) != TWR_CHANNEL_OPEN)
		return error;
	if (!leg->exported) {
		error = twr_channel_offer(channel, 0, leg->region);
		if (error)
			return twr_domain_fail(error, "export an inbox");
		leg->exported = true;
	}
	error = twr_channel_import(channel, 0, &length, 0);
	if (error)
		return error == -ETIMEDOUT ? 0 : error;
	if (length != sizeof(*leg->inbox))
		return twr_fail(-EPROTONOSUPPORT, "node %s relays in another version's way",
				channel->peer);
	leg->up = true;
	return 0;
}

void twr_leg_cut(struct twr_leg *leg)
{
	twr_channel_abort(leg->channel, 0);
	leg->channel = NULL;
	leg->up = false;
}

void twr_leg_close(struct twr_leg *leg)
{
	twr_leg_cut(leg);
	twr_ring_destroy(leg->ring);
	twr_region_remove(leg->region);
	*leg = (struct twr_leg){ 0 };
}

bool twr_leg_hear(struct twr_leg *leg, enum twr_note note, uint32_t *detail)
{
	uint64_t number = leg->heard[note];
	const struct twr_signal *signal = &leg->inbox->notes[note][number % TWR_CELLS];
	uint64_t value = READ_ONCE(signal->word[0]);

	if (value >> DETAIL_BITS != ((number + 1) << DETAIL_BITS) >> DETAIL_BITS ||
	    !twr_signal_arrived(signal, value))
		return false;
	*detail = value & ((1U << DETAIL_BITS) - 1);
	leg->heard[note]++;
	return true;
}

int twr_leg_tell(struct twr_leg *leg, enum twr_note note, uint32_t detail,
		 const struct twr_region *source)
{
	uint64_t number = leg->told[note]++, place = number % TWR_CELLS;
	struct twr_request request = {
		.op = TWR_OP_PUT,
		.channel = leg->channel->handle,
		.src_region = source->handle,
		.src_offset = place * TWR_CELL_SIZE,
		.dst_offset = place * TWR_CELL_SIZE,
		.length = note == TWR_NOTE_CELL ? detail : 0,
		.signal_offset = offsetof(struct twr_inbox, notes) +
				 (note * (uint64_t)TWR_CELLS + place) * sizeof(struct twr_signal),
		.signal_value = (number + 1) << DETAIL_BITS | detail,
	};

	if (request.length > TWR_CELL_SIZE)
		return twr_fail(-EPROTO, "a cell of %u bytes is too long", detail);
	return twr_put(leg->ring, 0, &request, 1);
}

void twr_legs_rest(uint64_t now_ns, uint64_t busy_ns)
{
	if (now_ns - busy_ns >= SPIN_NS)
		nanosleep(&(struct timespec){ .tv_nsec = NAP_NS }, NULL);
	else if (now_ns != busy_ns)
		sched_yield();
}
