/* SPDX-License-Identifier: MIT */
/*
 * A leg: the channel between two neighbours on a tunnel's route. docs/internals/protocol.md has the
 * protocol.
 *
 * Cells are numbered from zero in each direction, and cell n takes place n % TWR_CELLS in every
 * inbox on its way. Its receipt travels back the same way and is the credit for that place along
 * the whole route, so a relay needs no buffer and no flow control of its own.
 */
#ifndef TWR_LEG_H
#define TWR_LEG_H

#include <stdbool.h>
#include <twinrail.h>

#define TWR_CELLS 16U
#define TWR_CELL_SIZE 32768U

enum twr_note {
	TWR_NOTE_CELL, /* its detail is the cell's length */
	TWR_NOTE_RECEIPT, /* its detail is nonzero if the cell was refused */
	TWR_NOTES,
};

struct twr_inbox {
	uint8_t cells[TWR_CELLS][TWR_CELL_SIZE];
	struct twr_signal notes[TWR_NOTES][TWR_CELLS];
};

struct twr_leg {
	struct twr_ring *ring;
	struct twr_region *region;
	struct twr_channel *channel;
	struct twr_inbox *inbox;
	bool exported;
	bool up;
	uint64_t heard[TWR_NOTES], told[TWR_NOTES];
};

/* @leg is zeroed. After a failure it is still to be closed. */
int twr_leg_open(struct twr_leg *leg, struct twr_domain *domain, const char *peer,
		 const uint8_t secret[TWR_SECRET_SIZE]);
/* Connects it as far as can be done without waiting. Returns an error once it has ended. */
int twr_leg_tend(struct twr_leg *leg);
/* Ends the channel, after which the leg reads no other region. */
void twr_leg_cut(struct twr_leg *leg);
/* Leaves it zeroed. */
void twr_leg_close(struct twr_leg *leg);

/* Takes the next note of this kind, if it has come: that of cell @leg->heard[@note] - 1. */
bool twr_leg_hear(struct twr_leg *leg, enum twr_note note, uint32_t *detail);
/* Sends the next. A cell is read from its place in @source, which begins as an inbox does. */
int twr_leg_tell(struct twr_leg *leg, enum twr_note note, uint32_t detail,
		 const struct twr_region *source);

/* Between the passes of a loop that serves legs: spins after work, and later naps. */
void twr_legs_rest(uint64_t now_ns, uint64_t busy_ns);

#endif /* TWR_LEG_H */
