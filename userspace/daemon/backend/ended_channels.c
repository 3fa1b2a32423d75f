// SPDX-License-Identifier: MIT
#include "daemon/core/io.h"
#include "verbs_client.h"

#define REPEATS 3

/* Returns whether it did. */
static bool speak(struct twr_tenants *tenants, const struct twr_grave *grave)
{
	if (*tenants->now < grave->quiet_until)
		return false;
	tenants->ops->control(tenants, grave->peer, (const uint8_t *)&grave->message,
			      sizeof(grave->message));
	return true;
}

void twr_graves_bury(struct twr_tenants *tenants, uint64_t peer,
		     const struct twr_wire_control *last, struct twr_wire_leave leave)
{
	struct twr_graves *graves = &tenants->graves;
	struct twr_grave *grave;

	if (!last->nonce || !leave.farewell)
		return;
	grave = &graves->of[graves->count++ % TWR_GRAVES];
	*grave = (struct twr_grave){ .peer = peer, .message = { *last, leave } };
	grave->message.control.header.type = cpu_to_le16(TWR_WIRE_CLOSE);
	if (le32_to_cpu(leave.farewell) == TWR_FAREWELL_CLOSED)
		return;
	/* For any other farewell, the engine has spoken once already. */
	grave->repeats = REPEATS;
	if (le32_to_cpu(leave.farewell) == TWR_FAREWELL_DIED) {
		grave->quiet_until = *tenants->now + TWR_DRAIN_MS;
		grave->repeats++;
	}
	if (!graves->repeat_at)
		graves->repeat_at = *tenants->now + TWR_RESEND_MS;
}

/* The nonce is as hard to guess as the secret, and is compared in one step. */
bool twr_graves_answer(struct twr_tenants *tenants, uint64_t peer,
		       const struct twr_wire_control *control)
{
	const struct twr_graves *graves = &tenants->graves;

	for (unsigned int i = 0; i < graves->count && i < TWR_GRAVES && control->peer_nonce; i++) {
		struct twr_grave grave = graves->of[i];

		if (grave.peer != peer || grave.message.control.nonce != control->peer_nonce)
			continue;
		grave.message.control.peer_nonce = control->nonce; /* as the engine's answer is */
		if (le16_to_cpu(control->header.type) != TWR_WIRE_CLOSE)
			speak(tenants, &grave);
		return true;
	}
	return false;
}

uint64_t twr_graves_turn(struct twr_tenants *tenants)
{
	struct twr_graves *graves = &tenants->graves;

	if (graves->repeat_at && *tenants->now >= graves->repeat_at) {
		graves->repeat_at = 0;
		for (struct twr_grave *grave = graves->of; grave < graves->of + TWR_GRAVES;
		     grave++) {
			if (grave->repeats && speak(tenants, grave))
				grave->repeats--;
			if (grave->repeats)
				graves->repeat_at = *tenants->now + TWR_RESEND_MS;
		}
	}
	return graves->repeat_at ? graves->repeat_at : UINT64_MAX;
}
