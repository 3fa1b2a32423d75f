// SPDX-License-Identifier: MIT
#include "store.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/error.h"

#define NAME "cluster"
#define DRAFT NAME ".new"
#define MAGIC "twinrail"
#define VERSION 1
#define CHECK_SIZE 16
#define FILE_SIZE (8 + 4 + 8 + TWR_KEY_SIZE + CHECK_SIZE)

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

static void encode(struct twr_packer *out, const struct twr_identity *identity)
{
	uint8_t check[CHECK_SIZE];

	twr_pack_bytes(out, MAGIC, strlen(MAGIC));
	twr_pack(out, VERSION, 4);
	twr_pack(out, identity->id, 8);
	twr_pack_bytes(out, identity->key, sizeof(identity->key));
	crypto_generichash(check, sizeof(check), out->data, out->length, NULL, 0);
	twr_pack_bytes(out, check, sizeof(check));
}

static int decode(const struct twr_store *store, struct twr_identity *identity,
		  const uint8_t *bytes, size_t size)
{
	struct twr_unpacker in = { .data = bytes, .left = size };
	struct twr_packer again = TWR_PACKER(FILE_SIZE);
	char magic[sizeof(MAGIC)] = "";
	unsigned int version;

	twr_unpack_bytes(&in, magic, strlen(MAGIC));
	version = twr_unpack(&in, 4);
	if (!strcmp(magic, MAGIC) && version > VERSION)
		return twr_fail(
			-EPROTONOSUPPORT,
			"%s/" NAME
			" has format version %u, newer than this release's %u; upgrade Twinrail",
			store->path, version, VERSION);
	identity->id = twr_unpack(&in, 8);
	twr_unpack_bytes(&in, identity->key, sizeof(identity->key));
	encode(&again, identity);
	if (size != again.length || sodium_memcmp(bytes, again.data, size) || !identity->id)
		return twr_fail(-EBADMSG,
				"%s/" NAME
				" is corrupt; restore it, or remove it and join the cluster again",
				store->path);
	return 0;
}

int twr_store_load(const struct twr_store *store, struct twr_identity *identity)
{
	int error, fd = openat(store->folder, NAME, O_RDONLY | O_CLOEXEC);
	uint8_t bytes[FILE_SIZE + 1];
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

int twr_store_save(const struct twr_store *store, const struct twr_identity *identity)
{
	struct twr_packer content = TWR_PACKER(FILE_SIZE);
	struct twr_identity old;
	int error = twr_store_load(store, &old);

	if (error && error != -ENOENT)
		return error;
	encode(&content, identity);
	error = write_draft(store, &content);
	if (!error && (renameat(store->folder, DRAFT, store->folder, NAME) || fsync(store->folder)))
		error = fail(store, "replace", NAME);
	if (error)
		unlinkat(store->folder, DRAFT, 0);
	return error;
}
