// SPDX-License-Identifier: MIT
#include "store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"

#define NAME "cluster"
#define DRAFT NAME ".new"

static int fail(const struct twr_store *store, const char *verb, const char *name)
{
	int error = errno ? errno : EIO;

	return twr_fail(-error, "cannot %s %s/%s: %s", verb, store->path, name, strerror(error));
}

int twr_store_open(struct twr_store *store, const char *path)
{
	store->path = path;
	if (mkdir(path, 0700) && errno != EEXIST)
		return fail(store, "make", "");
	store->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (store->folder < 0)
		return fail(store, "open", "");
	if (flock(store->folder, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
		close(store->folder);
		return twr_fail(-EBUSY, "another twinraild is running, with its state in %s", path);
	}
	return 0;
}

static int decode(const struct twr_store *store, struct twr_identity *identity,
		  const uint8_t *bytes, size_t size)
{
	unsigned int version;
	int error = twr_identity_decode(identity, &version, bytes, size);

	if (error == -EPROTONOSUPPORT)
		return twr_fail(
			error,
			"%s/" NAME
			" has format version %u, newer than this release's %u; upgrade Twinrail",
			store->path, version, TWR_STATE_VERSION);
	if (error)
		return twr_fail(error,
				"%s/" NAME
				" is corrupt; restore it, or remove it and join the cluster again",
				store->path);
	return 0;
}

int twr_store_load(const struct twr_store *store, struct twr_identity *identity)
{
	int error, fd = openat(store->folder, NAME, O_RDONLY | O_CLOEXEC);
	uint8_t bytes[TWR_STATE_MAX];
	ssize_t size;

	if (fd < 0)
		return fail(store, "open", NAME);
	size = read(fd, bytes, sizeof(bytes));
	error = size < 0 ? fail(store, "read", NAME) : decode(store, identity, bytes, size);
	close(fd);
	return error;
}

static int write_draft(const struct twr_store *store, const struct twr_packer *content)
{
	int fd, error = 0;

	unlinkat(store->folder, DRAFT, 0);
	fd = openat(store->folder, DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return fail(store, "create", DRAFT);
	errno = ENOSPC; /* what a short write means */
	if (write(fd, content->data, content->length) != (ssize_t)content->length || fsync(fd))
		error = fail(store, "write", DRAFT);
	close(fd);
	return error;
}

static int erase(const struct twr_store *store)
{
	unlinkat(store->folder, DRAFT, 0);
	if ((unlinkat(store->folder, NAME, 0) && errno != ENOENT) || fsync(store->folder))
		return fail(store, "remove", NAME);
	return 0;
}

int twr_store_save(const struct twr_store *store, const struct twr_identity *identity)
{
	struct twr_packer content = TWR_PACKER(TWR_STATE_MAX);
	struct twr_identity old;
	int error = twr_store_load(store, &old);

	if (error && error != -ENOENT)
		return error;
	if (!identity)
		return erase(store);
	twr_identity_encode(&content, identity);
	error = write_draft(store, &content);
	if (!error && (renameat(store->folder, DRAFT, store->folder, NAME) || fsync(store->folder)))
		error = fail(store, "replace", NAME);
	if (error)
		unlinkat(store->folder, DRAFT, 0);
	return error;
}
