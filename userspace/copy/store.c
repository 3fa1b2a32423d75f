// SPDX-License-Identifier: MIT
#include "store.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/format.h"
#include "base/memory.h"
#include "disk.h"

#define PERMISSIONS 07777U

struct twr_store_entry {
	struct twr_copy_entry is;
	uint32_t missing; /* blocks */
	int draft; /* locked while it is open, or -1 */
	bool failed;
};

/* Where an entry is: in an open folder, under its own name or its draft's. */
struct place {
	int folder;
	const char *name;
	char draft[sizeof(TWR_COPY_DRAFT) + 16];
};

static void leave(struct place *place)
{
	twr_release_fd(&place->folder);
}

static int open_folder(const struct twr_store *store, const char *name, int flags)
{
	struct open_how how = { .flags = flags | O_DIRECTORY | O_CLOEXEC,
				.resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS };
	long fd = syscall(SYS_openat2, store->root, name, &how, sizeof(how));

	return fd < 0 ? -errno : (int)fd;
}

/* The folder is -errno after a failure. */
static struct place find(const struct twr_store *store, const struct twr_store_entry *entry)
{
	const char *name = entry->is.name, *slash = strrchr(name, '/');
	twr_auto_free char *folder = twr_must(slash ? strndup(name, slash - name) : strdup("."));
	struct place place = { .folder = -EXDEV, .name = slash ? slash + 1 : name };

	twr_print(place.draft, TWR_COPY_DRAFT "%016" PRIx64,
		  XXH3_64bits(place.name, strlen(place.name)));
	if (*name != '/' && *place.name && strcmp(place.name, "..") != 0)
		place.folder = open_folder(store, folder, O_PATH);
	return place;
}

static void fail(struct twr_store *store, struct twr_store_entry *entry, int error)
{
	static const char *const causes[] = {
		[EBADMSG] = "its checksum is wrong",
		[EEXIST] = "another copy is writing it",
		[EISDIR] = "a folder is in its place",
		[ELOOP] = "a symbolic link is in the way",
		[ENOTDIR] = "a file or a symbolic link is in the way",
		[EXDEV] = "that is outside the destination",
	};
	const char *cause = -error < (int)TWR_LENGTH(causes) ? causes[-error] : NULL;

	if (__atomic_exchange_n(&entry->failed, true, __ATOMIC_RELAXED))
		return;
	if ((error == -ENOSPC || error == -EDQUOT) &&
	    __atomic_exchange_n(&store->full, true, __ATOMIC_RELAXED))
		return;
	if (error == -EEXIST)
		__atomic_store_n(&store->shared, true, __ATOMIC_RELAXED);
	store->complain(TWR_PATH("cannot write %s%s%s: %s", store->path,
				 store->path[strlen(store->path) - 1] == '/' ? "" : "/",
				 entry->is.name, cause ?: strerror(-error)));
}

int twr_store_open(struct twr_store *store, const char *path)
{
	int error = 0;

	for (const char *end = path; *end && !error;) {
		end = strchrnul(end + 1, '/');
		if (mkdir(TWR_PATH("%.*s", (int)(end - path), path), 0777) && errno != EEXIST)
			error = errno;
	}
	store->path = path;
	store->root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	error = store->root < 0 ? error ?: errno : 0;
	return error ? twr_fail(-error, "cannot make the folder %s: %s", path, strerror(error)) : 0;
}

static char *unpack_text(struct twr_unpacker *in)
{
	struct twr_unpacker text = twr_unpack_record(in);

	return twr_must(strndup(text.left ? (const char *)text.data : "", text.left));
}

void twr_store_list(struct twr_store *store, const struct twr_copy_frame *frame)
{
	struct twr_unpacker in = twr_view(frame->bytes, frame->length);
	struct twr_store_entry entry = { .draft = -1 };

	while (twr_unpack_fields(&in, twr_copy_entry_format, &entry.is)) {
		entry.is.name = unpack_text(&in);
		entry.is.target = unpack_text(&in);
		*twr_grow(store->entries, store->count) = entry;
	}
}

#define TIMES(entry) ((struct timespec[]){ { .tv_nsec = UTIME_OMIT }, (entry)->is.modified })

/* The owner is not kept, so a file must not run as its new one. */
static mode_t mode_of(const struct twr_store_entry *entry)
{
	return entry->is.mode & PERMISSIONS & ~(S_ISDIR(entry->is.mode) ? 0 : S_ISUID | S_ISGID);
}

/* Until it is @filled, its owner may write in it. One that is another user's stays as it is. */
static int set_folder(const struct twr_store *store, const struct twr_store_entry *entry,
		      bool filled)
{
	twr_auto_close int fd = open_folder(store, entry->is.name, O_RDONLY);

	if (fd < 0)
		return fd;
	if (fchmod(fd, mode_of(entry) | (filled ? 0 : S_IRWXU)) ||
	    (filled && futimens(fd, TIMES(entry))))
		return errno == EPERM ? 0 : -errno;
	return 0;
}

static int make_link(const struct place *place, const struct twr_store_entry *entry)
{
	char target[PATH_MAX] = "";

	if (readlinkat(place->folder, place->name, target, sizeof(target) - 1) > 0 &&
	    !strcmp(target, entry->is.target)) {
		/* This fails for another user's link, which serves all the same. */
		utimensat(place->folder, place->name, TIMES(entry), AT_SYMLINK_NOFOLLOW);
		return 0;
	}
	unlinkat(place->folder, place->draft, 0);
	if (symlinkat(entry->is.target, place->folder, place->draft) ||
	    utimensat(place->folder, place->draft, TIMES(entry), AT_SYMLINK_NOFOLLOW) ||
	    renameat(place->folder, place->draft, place->folder, place->name))
		return -errno;
	return 0;
}

/* Takes over an earlier copy's draft, unless writing to it could change some other file. */
static int adopt_draft(const struct place *place, struct twr_store_entry *entry)
{
	struct stat opened, named;
	int fd = openat(place->folder, place->draft, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0 && errno == ENOENT)
		return 0;
	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
		close(fd);
		return -EEXIST;
	}
	if (!fstat(fd, &opened) && S_ISREG(opened.st_mode) && opened.st_nlink == 1 &&
	    opened.st_uid == geteuid() &&
	    !fstatat(place->folder, place->draft, &named, AT_SYMLINK_NOFOLLOW) &&
	    named.st_ino == opened.st_ino) {
		entry->draft = fd;
		return 0;
	}
	twr_release_fd(&fd);
	return unlinkat(place->folder, place->draft, 0) && errno != ENOENT ? -errno : 0;
}

/* The sender compares each block of a draft with its own, so a draft need not be trusted. */
static int want_file(struct twr_store *store, const struct place *place,
		     struct twr_store_entry *entry, uint8_t *room)
{
	struct twr_copy_row row = { .entry = entry - store->entries, .block = TWR_COPY_NONE };
	int error = adopt_draft(place, entry);

	if (error)
		return error;
	entry->missing = TWR_COPY_BLOCKS(entry->is.size);
	store->want(&row);
	for (row.block = 0; entry->draft >= 0 && row.block < entry->missing; row.block++) {
		size_t length = TWR_COPY_LENGTH(entry->is.size, row.block);

		if (twr_disk_read(entry->draft, room, length, row.block))
			break;
		row.hash = XXH3_64bits(room, length);
		store->want(&row);
	}
	return 0;
}

static bool is_same(const struct stat *old, const struct twr_store_entry *entry)
{
	return S_ISREG(old->st_mode) && (uint64_t)old->st_size == entry->is.size &&
	       old->st_mtim.tv_sec == entry->is.modified.tv_sec &&
	       old->st_mtim.tv_nsec == entry->is.modified.tv_nsec;
}

static int survey(struct twr_store *store, struct twr_store_entry *entry, uint8_t *room)
{
	twr_auto(leave) struct place place = find(store, entry);
	struct stat old;

	if (place.folder < 0)
		return place.folder;
	if (fstatat(place.folder, place.name, &old, AT_SYMLINK_NOFOLLOW))
		old.st_mode = 0;
	if (S_ISDIR(entry->is.mode))
		return !old.st_mode && mkdirat(place.folder, place.name, S_IRWXU) &&
				       errno != EEXIST ?
			       -errno :
			       set_folder(store, entry, false);
	if (S_ISDIR(old.st_mode))
		return -EISDIR;
	if (S_ISLNK(entry->is.mode))
		return make_link(&place, entry);
	/* A file that was named by itself may be a link at the source too, as in a model's cache. */
	if (store->count == 1 && S_ISLNK(old.st_mode))
		return !fstatat(place.folder, place.name, &old, 0) && is_same(&old, entry) &&
				       (old.st_mode & PERMISSIONS) == mode_of(entry) ?
			       0 :
			       want_file(store, &place, entry, room);
	if (is_same(&old, entry)) {
		/* A second hard link may be outside the destination, and shares the mode. */
		if ((old.st_mode & PERMISSIONS) == mode_of(entry) ||
		    (old.st_nlink == 1 &&
		     !fchmodat(place.folder, place.name, mode_of(entry), AT_SYMLINK_NOFOLLOW)))
			return 0;
	}
	return want_file(store, &place, entry, room);
}

void twr_store_survey(struct twr_store *store)
{
	twr_auto_free uint8_t *room = twr_frame_room();
	const char *lost = NULL; /* what is in a folder that failed needs no complaint of its own */

	twr_for_each(entry, store->entries, store->count) {
		int error;

		entry->failed =
			store->full || (lost && !strncmp(entry->is.name, lost, strlen(lost)) &&
					entry->is.name[strlen(lost)] == '/');
		error = entry->failed ? 0 : survey(store, entry, room);
		if (!error)
			continue;
		fail(store, entry, error);
		lost = entry->is.name;
	}
}

static int start_draft(struct twr_store *store, struct twr_store_entry *entry)
{
	twr_auto(leave) struct place place = find(store, entry);
	bool shared = entry->is.size > TWR_COPY_BLOCK; /* other threads may have blocks of it */
	int error = MIN(place.folder, 0);

	if (shared)
		pthread_mutex_lock(&store->lock);
	if (!error && entry->draft < 0) {
		entry->draft = openat(place.folder, place.draft,
				      O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
		if (entry->draft < 0)
			error = -errno;
		else if (flock(entry->draft, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
			error = -EEXIST;
	}
	if (shared)
		pthread_mutex_unlock(&store->lock);
	return error;
}

/*
 * Gives the draft the file's name if it is @whole, and otherwise removes it. Its data is on the
 * disk already, so a file of one block leaves the flush to the journal's next commit.
 */
static void end_draft(struct twr_store *store, struct twr_store_entry *entry, bool whole)
{
	twr_auto(leave) struct place place = find(store, entry);
	int fd = entry->draft, error = MIN(place.folder, 0);

	if (whole && !error &&
	    (ftruncate(fd, (off_t)entry->is.size) || fchmod(fd, mode_of(entry)) ||
	     futimens(fd, TIMES(entry)) || (entry->is.size > TWR_COPY_BLOCK && fsync(fd)) ||
	     renameat(place.folder, place.draft, place.folder, place.name)))
		error = -errno;
	if (error)
		fail(store, entry, error);
	if (error || !whole)
		unlinkat(place.folder, place.draft, 0);
	twr_release_fd(&entry->draft);
}

static int write_block(struct twr_store *store, struct twr_store_entry *entry,
		       struct twr_copy_frame *frame, const struct twr_copy_row *row)
{
	size_t length = TWR_COPY_LENGTH(entry->is.size, row->block);
	uint8_t *aligned;

	if (row->place == TWR_COPY_NONE)
		return 0;
	if (row->block >= TWR_COPY_BLOCKS(entry->is.size) || row->place + length > frame->data)
		return -EBADMSG;
	/* This overwrites only blocks that have been written. */
	aligned = frame->bytes + row->place - row->place % TWR_DISK_ALIGN;
	if (row->place % TWR_DISK_ALIGN)
		memmove(aligned, frame->bytes + row->place, length);
	if (XXH3_64bits(aligned, length) != row->hash)
		return -EBADMSG;
	return start_draft(store, entry) ?:
					   twr_disk_write(entry->draft, aligned, length, row->block);
}

void twr_store_write(struct twr_store *store, struct twr_copy_frame *frame)
{
	struct twr_unpacker in = twr_view(frame->bytes + frame->data, frame->length - frame->data);
	struct twr_copy_row row;

	while (twr_unpack_fields(&in, twr_copy_row_format, &row) && row.entry < store->count) {
		struct twr_store_entry *entry = &store->entries[row.entry];
		int error = 0;

		if (!__atomic_load_n(&entry->missing, __ATOMIC_RELAXED))
			continue;
		if (!__atomic_load_n(&entry->failed, __ATOMIC_RELAXED))
			error = write_block(store, entry, frame, &row);
		if (error)
			fail(store, entry, error);
		/* The thread with the last block must see all that the others did. */
		if (!__atomic_sub_fetch(&entry->missing, 1, __ATOMIC_ACQ_REL) &&
		    (entry->draft >= 0 || !entry->failed))
			end_draft(store, entry, !entry->failed);
	}
}

void twr_store_close(struct twr_store *store, bool ended)
{
	unsigned int missing = 0;

	/* Backwards, since filling a folder changes its time and may need its permissions. */
	for (uint32_t i = store->count; (ended || store->full) && i--;) {
		struct twr_store_entry *entry = &store->entries[i];
		int error = 0;

		missing += entry->missing && !entry->failed;
		if (entry->draft >= 0)
			end_draft(store, entry, false);
		if (S_ISDIR(entry->is.mode) && !entry->failed && !store->shared)
			error = set_folder(store, entry, true);
		if (error)
			fail(store, entry, error);
	}
	if (missing && !store->full)
		store->complain(
			TWR_TEXT("%u file%s did not arrive", missing, missing > 1 ? "s" : ""));
}
