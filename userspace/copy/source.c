// SPDX-License-Identifier: MIT
#include "source.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/format.h"
#include "base/memory.h"
#include "base/say.h"
#include "disk.h"

struct held {
	uint64_t hash;
	uint32_t by;
};

struct twr_source_entry {
	struct twr_copy_entry is;
	ino_t inode;
	struct timespec changed;
	uint32_t wanted_by;
	struct held *held; /* for each block, if an earlier copy has left any */
	bool failed;
};

static void complain(struct twr_copy_source *source, const char *path, const char *cause)
{
	twr_say("%s was not copied: %s", path, cause);
	__atomic_store_n(&source->failed, true, __ATOMIC_RELAXED);
}

static void add(struct twr_copy_source *source, const FTSENT *found)
{
	const char *name = found->fts_path + strlen(source->root);
	const struct stat *about = found->fts_statp;
	char target[PATH_MAX] = "";

	if (S_ISLNK(about->st_mode) && readlink(found->fts_path, target, sizeof(target) - 1) < 0) {
		complain(source, found->fts_path, strerror(errno));
		return;
	}
	*twr_grow(source->entries, source->count) = (struct twr_source_entry){
		.is = { .name = twr_must(strdup(*name ? name + (*name == '/') : ".")),
			.target = *target ? twr_must(strdup(target)) : NULL,
			.mode = about->st_mode,
			.size = S_ISREG(about->st_mode) ? about->st_size : 0,
			.modified = about->st_mtim },
		.inode = about->st_ino,
		.changed = about->st_ctim,
	};
	source->files += S_ISREG(about->st_mode);
	source->bytes += source->entries[source->count - 1].is.size;
}

int twr_source_open(struct twr_copy_source *source, const char *path)
{
	twr_auto_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat about;
	FTSENT *found;
	FTS *walk;

	if (fd < 0 || fstat(fd, &about))
		return twr_fail(-errno, "cannot read %s: %s", path, strerror(errno));
	if (!S_ISDIR(about.st_mode) && !S_ISREG(about.st_mode))
		return twr_fail(-EINVAL, "%s is neither a file nor a folder", path);
	source->root = twr_must(strdup(path));
	if (S_ISREG(about.st_mode))
		strrchr(source->root, '/')[1] = '\0';
	walk = twr_must(fts_open((char *[]){ (char *)path, NULL },
				 FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL));
	while ((found = fts_read(walk))) {
		int kind = found->fts_info;

		if (kind == FTS_DP ||
		    ((kind == FTS_F || kind == FTS_SL) &&
		     !strncmp(found->fts_name, TWR_COPY_DRAFT, strlen(TWR_COPY_DRAFT))))
			continue;
		/* It has just been listed, and its mode would lock a later copy out of it. */
		if (kind == FTS_DNR)
			free(source->entries[--source->count].is.name);
		if (kind == FTS_D || kind == FTS_F || kind == FTS_SL)
			add(source, found);
		else if (kind == FTS_DEFAULT)
			twr_say("%s is left out: it is a device, a socket or a pipe",
				found->fts_path);
		else
			complain(source, found->fts_path, strerror(found->fts_errno ?: ELOOP));
	}
	if (errno)
		complain(source, TWR_TEXT("part of %s", path), strerror(errno));
	fts_close(walk);
	return 0;
}

bool twr_source_list(struct twr_copy_source *source, struct twr_copy_frame *frame)
{
	struct twr_packer out = { .data = frame->bytes, .size = TWR_FRAME_SIZE };

	/* What is left of the frame holds the longest entry. */
	while (source->listed < source->count && out.length < TWR_FRAME_DATA - TWR_COPY_BLOCK) {
		const struct twr_copy_entry *entry = &source->entries[source->listed++].is;

		twr_pack_fields(&out, twr_copy_entry_format, entry);
		twr_pack_text(&out, entry->name);
		twr_pack_text(&out, entry->target ?: "");
	}
	frame->kind = out.length ? TWR_FRAME_LIST : TWR_FRAME_LISTED;
	frame->data = 0;
	frame->length = out.length;
	return out.length;
}

void twr_source_want(struct twr_copy_source *source, uint32_t receiver, struct twr_unpacker rows)
{
	struct twr_copy_row row;

	while (twr_unpack_fields(&rows, twr_copy_row_format, &row) && row.entry < source->count) {
		struct twr_source_entry *entry = &source->entries[row.entry];
		struct held *held;

		source->wanted += entry->wanted_by ? 0 : entry->is.size;
		entry->wanted_by |= receiver;
		if (row.block >= TWR_COPY_BLOCKS(entry->is.size))
			continue;
		if (!entry->held)
			entry->held = twr_zalloc(TWR_COPY_BLOCKS(entry->is.size), sizeof(*held));
		held = &entry->held[row.block];
		if (!held->by || held->hash == row.hash)
			*held = (struct held){ row.hash, held->by | receiver };
	}
}

/* Takes as many blocks as a frame can hold. Returns how many. */
static unsigned int claim(struct twr_copy_source *source, uint32_t receivers,
			  struct twr_copy_row *rows)
{
	unsigned int count = 0;
	uint64_t room = 0;

	pthread_mutex_lock(&source->lock);
	while (count < TWR_FRAME_ROWS && source->entry < source->count) {
		struct twr_source_entry *entry = &source->entries[source->entry];

		if (!(entry->wanted_by & receivers) ||
		    source->block == TWR_COPY_BLOCKS(entry->is.size) ||
		    __atomic_load_n(&entry->failed, __ATOMIC_RELAXED)) {
			source->entry++;
			source->block = 0;
			continue;
		}
		room += roundup(TWR_COPY_LENGTH(entry->is.size, source->block), TWR_DISK_ALIGN);
		if (room > TWR_FRAME_DATA)
			break;
		rows[count++] =
			(struct twr_copy_row){ .entry = source->entry, .block = source->block++ };
	}
	pthread_mutex_unlock(&source->lock);
	return count;
}

/* A block counts only if the file is, after the read, still as it was listed. */
static bool read_block(struct twr_copy_source *source, const struct twr_copy_row *row, uint8_t *to)
{
	struct twr_source_entry *entry = &source->entries[row->entry];
	bool slash = source->root[strlen(source->root) - 1] == '/';
	twr_auto_free char *path =
		twr_asprintf("%s%s%s", source->root, slash ? "" : "/", entry->is.name);
	twr_auto_close int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	size_t length = TWR_COPY_LENGTH(entry->is.size, row->block);
	int error = fd < 0 ? -errno : twr_disk_read(fd, to, length, row->block);
	const char *cause = error == -ENOENT ? "it vanished during the copy" : NULL;
	struct stat now;

	if (!fstat(fd, &now) &&
	    (now.st_ino != entry->inode || (uint64_t)now.st_size != entry->is.size ||
	     now.st_ctim.tv_sec != entry->changed.tv_sec ||
	     now.st_ctim.tv_nsec != entry->changed.tv_nsec))
		cause = now.st_nlink ? "it changed during the copy" : "it vanished during the copy";
	if (!cause && !error)
		return true;
	if (!__atomic_exchange_n(&entry->failed, true, __ATOMIC_RELAXED))
		complain(source, path, cause ?: strerror(-error));
	return false;
}

bool twr_source_read(struct twr_copy_source *source, uint32_t receivers,
		     struct twr_copy_frame *frame)
{
	struct twr_copy_row rows[TWR_FRAME_ROWS];
	struct twr_packer table = TWR_PACKER(sizeof(rows));
	unsigned int count = claim(source, receivers, rows);

	*frame = (struct twr_copy_frame){ .kind = TWR_FRAME_BLOCKS, .bytes = frame->bytes };
	twr_for_each(row, rows, count) {
		const struct twr_source_entry *entry = &source->entries[row->entry];
		const struct held *held = entry->held ? &entry->held[row->block] : NULL;
		size_t length = TWR_COPY_LENGTH(entry->is.size, row->block);
		size_t aligned = roundup(frame->data, TWR_DISK_ALIGN);

		frame->covers += length;
		if (!read_block(source, row, frame->bytes + aligned))
			continue;
		row->hash = XXH3_64bits(frame->bytes + aligned, length);
		row->place = TWR_COPY_NONE;
		if (!held || held->hash != row->hash || entry->wanted_by & receivers & ~held->by) {
			/* Small files would otherwise be mostly padding. */
			row->place = length == TWR_COPY_BLOCK ? aligned : frame->data;
			if (row->place != aligned)
				memmove(frame->bytes + row->place, frame->bytes + aligned, length);
			frame->data = row->place + length;
		}
		twr_pack_fields(&table, twr_copy_row_format, row);
	}
	memcpy(frame->bytes + frame->data, table.data, table.length);
	frame->length = frame->data + table.length;
	return count;
}
