/* SPDX-License-Identifier: MIT */
/* The files of a copy, at the sender: lists them, and reads the blocks that some receiver lacks. */
#ifndef TWR_COPY_SOURCE_H
#define TWR_COPY_SOURCE_H

#include "frame.h"

/* Start it zeroed. It prints what goes wrong with a file, and goes on without that file. */
struct twr_copy_source {
	char *root; /* the folder that the entries' names are below */
	struct twr_source_entry *entries;
	uint32_t count;
	uint64_t files, bytes; /* the ordinary files */
	uint64_t wanted; /* the bytes of those that any receiver lacks */
	bool failed;

	pthread_mutex_t lock;
	uint32_t listed, entry, block; /* how far the list and the blocks have been put in frames */
};

/* @path is absolute, and is followed if it is a link. Returns 0, or -errno with the cause. */
int twr_source_open(struct twr_copy_source *source, const char *path);
/* Fills @frame with more of the list. At its end, makes it a TWR_FRAME_LISTED and returns false. */
bool twr_source_list(struct twr_copy_source *source, struct twr_copy_frame *frame);
/* Takes the rows of a TWR_COPY_WANTS. Each receiver has its own bit. */
void twr_source_want(struct twr_copy_source *source, uint32_t receiver, struct twr_unpacker rows);
/* Fills @frame with the next blocks for any of @receivers, from any thread. False at their end. */
bool twr_source_read(struct twr_copy_source *source, uint32_t receivers,
		     struct twr_copy_frame *frame);

#endif /* TWR_COPY_SOURCE_H */
