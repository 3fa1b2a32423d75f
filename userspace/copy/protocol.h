/* SPDX-License-Identifier: MIT */
/*
 * What the sender of a copy and its receivers say to each other.
 *
 * The data goes in frames, by broadcast. For files, TWR_FRAME_LIST names all that there is, each
 * receiver answers TWR_FRAME_LISTED with what it lacks, and TWR_FRAME_BLOCKS carries that.
 *
 * Messages go through ssh, so they still arrive when a communicator has failed. The sender's first
 * is the task: u8 whether it is a stream, and then texts, which are the destination or a command.
 * Each later one is an order to join a communicator, or if it is empty, to leave that.
 */
#ifndef TWR_COPY_PROTOCOL_H
#define TWR_COPY_PROTOCOL_H

#include <stdint.h>
#include <sys/param.h>
#include <time.h>

#include "base/pack.h"

/* A file is checked, and resumed, in blocks. An empty file has one. */
#define TWR_COPY_BLOCK (UINT64_C(1) << 20)
#define TWR_COPY_BLOCKS(size) ((size) ? howmany(size, TWR_COPY_BLOCK) : 1)
#define TWR_COPY_LENGTH(size, block) MIN((size)-TWR_COPY_BLOCK *(block), TWR_COPY_BLOCK)

/* A file has this name, with a hash of its own, until it is whole. */
#define TWR_COPY_DRAFT ".twinrail-part-"

enum twr_frame_kind {
	TWR_FRAME_LIST, /* entries, each folder before what it holds */
	TWR_FRAME_LISTED,
	TWR_FRAME_BLOCKS, /* a row for each block */
	TWR_FRAME_STREAM, /* bytes */
	TWR_FRAME_END,
};

/* A receiver's message begins with one of these, as a u8. */
enum twr_copy_news {
	TWR_COPY_LEFT, /* text why. It has left the communicator, and waits for an order. */
	TWR_COPY_WANTS, /* rows: one with no block for a file, and one for each block that it holds */
	TWR_COPY_ANSWERED, /* it wants no more */
	TWR_COPY_PRINTED, /* text, a line from the command */
	TWR_COPY_FAILED, /* text */
	TWR_COPY_DONE,
};

struct twr_copy_order {
	unsigned int rank, ranks;
	char secret[33];
};

/* On the wire the name and the target follow, as texts. */
struct twr_copy_entry {
	char *name; /* below the destination, which is itself "." */
	char *target; /* of a symbolic link */
	uint32_t mode;
	uint64_t size;
	struct timespec modified;
};

#define TWR_COPY_NONE UINT32_MAX

struct twr_copy_row {
	uint32_t entry, block;
	uint32_t place; /* in the frame's data, or TWR_COPY_NONE if the receivers hold the block */
	uint64_t hash;
};

extern const struct twr_pack_field twr_copy_order_format[], twr_copy_entry_format[],
	twr_copy_row_format[];

#endif /* TWR_COPY_PROTOCOL_H */
