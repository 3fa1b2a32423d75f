/* SPDX-License-Identifier: MIT */
/* What the two ends of a tunnel put in cells: the work of one epoch, in order. Pure. */
#ifndef TWR_CELL_H
#define TWR_CELL_H

#include <stdbool.h>
#include <twinrail.h>

/* Work that the engine has handed over, as far as it is not in cells yet. */
struct twr_backlog {
	struct twr_detour_work work[TWR_DETOUR_BATCH];
	unsigned int next, count;
	uint32_t packed; /* bytes of the next */
};

struct twr_cell_writer {
	uint8_t *cell;
	uint32_t length;
	uint32_t chains; /* that end in this cell */
};

struct twr_cell_reader {
	const uint8_t *next;
	uint32_t left;
	uint32_t epoch;
};

/* A write, or a piece of one, or a message. */
struct twr_cell_item {
	bool message;
	uint32_t length;
	uint64_t address;
	const uint8_t *bytes;
};

struct twr_cell_writer twr_cell_begin(uint8_t *cell, uint32_t epoch);
/* Moves work into the cell, and reads its sources. Returns whether the backlog is now empty. */
bool twr_cell_pack(struct twr_cell_writer *writer, struct twr_backlog *backlog);

/* The epoch is zero for a cell that is too short or too long. */
struct twr_cell_reader twr_cell_open(const uint8_t *cell, uint32_t length);
/* Returns 1 and an item, 0 at the end, or -1 for a malformed cell. */
int twr_cell_read(struct twr_cell_reader *reader, struct twr_cell_item *item);

#endif /* TWR_CELL_H */
