/* SPDX-License-Identifier: MIT */
/*
 * The files of a copy, at a receiver. The sender's names are resolved below the destination and
 * through no symbolic link, so nothing is written elsewhere.
 */
#ifndef TWR_COPY_STORE_H
#define TWR_COPY_STORE_H

#include "frame.h"

/* Start it with the two functions, and the rest zeroed. */
struct twr_store {
	void (*want)(const struct twr_copy_row *row);
	void (*complain)(const char *text); /* from any thread; the other files go on */

	const char *path;
	int root;
	struct twr_store_entry *entries;
	uint32_t count;
	pthread_mutex_t lock;
	bool shared; /* with another copy, which still needs to write in the folders */
	bool full; /* the disk is, so there is no use in going on */
};

/* Makes the folder @path if need be, following links. Returns 0, or -errno with the cause. */
int twr_store_open(struct twr_store *store, const char *path);
/* Takes a TWR_FRAME_LIST. */
void twr_store_list(struct twr_store *store, const struct twr_copy_frame *frame);
/* Makes the folders and the links, and asks for the files that differ. */
void twr_store_survey(struct twr_store *store);
/* Takes a TWR_FRAME_BLOCKS, from any thread, and spoils it. */
void twr_store_write(struct twr_store *store, struct twr_copy_frame *frame);
/* Drafts stay for the next copy to resume, unless this one has @ended or has filled the disk. */
void twr_store_close(struct twr_store *store, bool ended);

#endif /* TWR_COPY_STORE_H */
