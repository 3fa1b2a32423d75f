// SPDX-License-Identifier: MIT
#include "undo_state.h"

#include <errno.h>
#include <limits.h>
#include <sodium.h>
#include <string.h>

#include "base/durable.h"
#include "base/error.h"
#include "base/format.h"
#include "render.h"
#include "routing/routing.h"

#define MAGIC "twrsetup"
#define CHECK_SIZE crypto_generichash_BYTES_MIN
#define NEXT TWR_UNDO_STATE_NAME ".next"
enum {
	LARGEST = 2 * sizeof(struct twr_undo_state)
};

const struct twr_undo_entry *twr_undo_entry_find(const struct twr_undo_state *record,
						 const char *netdev)
{
	for (unsigned int i = 0; i < record->count; i++) {
		if (!strcmp(record->entries[i].netdev, netdev))
			return &record->entries[i];
	}
	return NULL;
}

struct twr_undo_entry *twr_undo_entry_add(struct twr_undo_state *record, const char *netdev)
{
	struct twr_undo_entry *entry = (struct twr_undo_entry *)twr_undo_entry_find(record, netdev);

	if (entry || record->count == TWR_UNDO_ENTRIES)
		return entry;
	entry = memset(&record->entries[record->count++], 0, sizeof(*entry));
	twr_print(entry->netdev, "%s", netdev);
	return entry;
}

static const struct twr_pack_field entry_format[] = {
	TWR_RECORD,
	TWR_FIELD(twr_undo_entry, netdev, TWR_AS_TEXT),
	TWR_FIELD(twr_undo_entry, changed, TWR_AS_U8),
	TWR_FIELD(twr_undo_entry, narrow, TWR_AS_U8),
	TWR_FIELD(twr_undo_entry, via, TWR_AS_U16, .below = TWR_VIA_NETPLAN_NETWORKD + 1),
	TWR_FIELD(twr_undo_entry, id, TWR_AS_TEXT),
	TWR_FIELD(twr_undo_entry, former_id, TWR_AS_TEXT),
	TWR_FIELD(twr_undo_entry, text, TWR_AS_TEXT),
	TWR_FIELD(twr_undo_entry, setting, TWR_AS(twr_setting_format)),
	TWR_FIELD(twr_undo_entry, before.up, TWR_AS_U8),
	TWR_FIELD(twr_undo_entry, before.accept_ra, TWR_AS_U8),
	TWR_FIELD(twr_undo_entry, before.disable_ipv6, TWR_AS_U8),
	TWR_FIELD(twr_undo_entry, before.uuid, TWR_AS_TEXT),
	TWR_FIELD(twr_undo_entry, before.file, TWR_AS_TEXT),
	TWR_FIELD(twr_undo_entry, before.profile_mtu, TWR_AS_U32),
	TWR_FIELD(twr_undo_entry, before.setting, TWR_AS(twr_setting_format)),
	{ 0 },
};

static const struct twr_pack_field state_format[] = {
	TWR_FIELD(twr_undo_state, serial, TWR_AS_U64),
	TWR_FIELD(twr_undo_state, boot, TWR_AS_TEXT),
	TWR_FIELD(twr_undo_state, joined, TWR_AS_U8),
	TWR_COUNTED(twr_undo_state, entries, count, 2, TWR_AS(entry_format)),
	TWR_COUNTED(twr_undo_state, hosts, host_count, 2, TWR_AS_TEXT),
	TWR_LATER,
	TWR_COUNTED(twr_undo_state, arp.netdevs, arp.count, 2, TWR_AS_TEXT),
	{ 0 },
};

/* From version 3 on, this comes next. */
static const struct twr_pack_field address_format[] = {
	TWR_RECORD,
	TWR_FIELD(twr_address_state, number, TWR_AS_U32),
	TWR_FIELD(twr_address_state, hashing, TWR_AS_U8),
	TWR_COUNTED(twr_address_state, announce.netdevs, announce.count, 2, TWR_AS_TEXT),
	{ 0 },
};

/* These become parts of paths. */
static bool has_safe_names(const struct twr_undo_state *record)
{
	bool safe = true;

	twr_for_each(entry, record->entries, record->count)
		safe &= *entry->netdev && !strchr(entry->netdev, '/') && !strchr(entry->id, '/') &&
			!strchr(entry->former_id, '/');
	for (unsigned int i = 0; i < record->arp.count; i++)
		safe &= twr_is_plain_name(record->arp.netdevs[i]);
	for (unsigned int i = 0; i < record->address.announce.count; i++)
		safe &= twr_is_plain_name(record->address.announce.netdevs[i]);
	return safe;
}

/* Whether what comes next is the checksum of all that lies between @start and it. */
static bool unpack_check(struct twr_unpacker *in, const uint8_t *start)
{
	uint8_t stored[CHECK_SIZE], check[CHECK_SIZE];

	crypto_generichash(check, sizeof(check), start, in->data - start, NULL, 0);
	twr_unpack_bytes(in, stored, sizeof(stored));
	return !memcmp(stored, check, sizeof(check));
}

/* Returns the format version, or -errno. */
static int decode(struct twr_undo_state *record, struct twr_unpacker in, const char *folder,
		  const char *name)
{
	const uint8_t *start = in.data;
	char magic[sizeof(MAGIC)] = "";
	unsigned int version;
	bool whole;

	twr_unpack_bytes(&in, magic, strlen(MAGIC));
	version = twr_unpack(&in, 4);
	whole = version && !strcmp(magic, MAGIC);
	if (whole && version > TWR_UNDO_STATE_VERSION)
		return twr_fail(
			-EPROTONOSUPPORT,
			"%s/%s has format version %u, newer than this release's %u; upgrade Twinrail",
			folder, name, version, TWR_UNDO_STATE_VERSION);
	whole &= twr_unpack_fields(&in, state_format, record);
	if (version >= 3)
		whole &= twr_unpack_fields(&in, address_format, &record->address);
	whole = whole && has_safe_names(record);
	if (version >= 2)
		whole &= unpack_check(&in, start);
	if (in.bad || in.left || !whole)
		return twr_fail(-EBADMSG,
				"%s/%s is corrupt; restore it, or remove it and lose the undo",
				folder, name);
	return (int)version;
}

static int read_versioned(struct twr_undo_state *record, const char *folder, const char *name)
{
	twr_auto_free uint8_t *bytes = twr_zalloc(1, LARGEST);
	ssize_t length = twr_file_read(folder, name, bytes, LARGEST);

	memset(record, 0, sizeof(*record));
	return length < 0 ? (int)length : decode(record, twr_view(bytes, length), folder, name);
}

int twr_undo_state_read(struct twr_undo_state *record, const char *folder, const char *name)
{
	int version = read_versioned(record, folder, name);

	return version < 0 ? version : 0;
}

int twr_undo_state_write(const struct twr_undo_state *record, const char *folder, const char *name)
{
	twr_auto_free uint8_t *bytes = twr_zalloc(1, LARGEST);
	struct twr_packer out = { .data = bytes, .size = LARGEST };
	uint8_t check[CHECK_SIZE];

	twr_pack_bytes(&out, MAGIC, strlen(MAGIC));
	twr_pack(&out, TWR_UNDO_STATE_VERSION, 4);
	twr_pack_fields(&out, state_format, record);
	twr_pack_fields(&out, address_format, &record->address);
	crypto_generichash(check, sizeof(check), out.data, out.length, NULL, 0);
	twr_pack_bytes(&out, check, sizeof(check));
	return twr_file_write(folder, name, out.data, out.length);
}

/* The files that two records have between them, as the second has them. All are in one folder. */
struct change {
	char folder[PATH_MAX];
	unsigned int count;
	struct twr_file files[2 * TWR_UNDO_ENTRIES];
	char netplan[TWR_NETPLAN_SIZE];
};

static void add_files(struct change *change, const struct twr_undo_state *record, bool wanted,
		      const char *root)
{
	twr_for_each(entry, record->entries, record->count) {
		struct twr_file file = { 0 };
		unsigned int at = 0;

		if (!entry->via)
			continue;
		twr_print(change->folder, "%s/etc/%s", root, twr_via_folder(entry->via));
		twr_via_file(file.name, sizeof(file.name), entry->via, entry->netdev);
		if (wanted)
			file.text = entry->via == TWR_VIA_KEYFILE ? entry->text : change->netplan;
		while (at < change->count && strcmp(change->files[at].name, file.name) != 0)
			at++;
		change->files[at] = file;
		change->count += at == change->count;
	}
}

static void compare(struct change *change, const struct twr_undo_state *old,
		    const struct twr_undo_state *next, const char *root)
{
	change->count = 0;
	twr_render_netplan(change->netplan, next);
	add_files(change, old, false, root);
	add_files(change, next, true, root);
}

static int put_sysctl(const struct twr_undo_state *record, const char *root)
{
	char text[TWR_SYSCTL_SIZE];
	struct twr_file file = { TWR_SYSCTL_FILE, twr_render_sysctl(text, record) ? text : NULL };

	return twr_files_replace(TWR_PATH("%s" TWR_SYSCTL_FOLDER, root), &file, 1);
}

static int put_address(const struct twr_undo_state *record, const char *folder)
{
	const char *text = TWR_TEXT("%s\n", TWR_IPV4(record->address.number));
	struct twr_file file = { TWR_ROUTING_FILE, record->address.number ? text : NULL };

	return twr_files_replace(folder, &file, 1);
}

static int promote(const struct twr_undo_state *next, const char *folder, const char *root)
{
	return put_sysctl(next, root)					  ?:
		       put_address(next, folder)			  ?:
		       twr_file_rename(folder, NEXT, TWR_UNDO_STATE_NAME) ?:
		       (next->serial ? 0 : twr_file_remove(folder, TWR_UNDO_STATE_NAME));
}

/*
 * The network's files decide which record holds, since they are what the next boot goes by. The
 * sysctl file suits the old network too, so it comes before them and goes after them.
 */
int twr_undo_state_commit(const struct twr_undo_state *old, const struct twr_undo_state *next,
			  const char *root)
{
	struct change change;
	char folder[PATH_MAX];
	int error;

	twr_print(folder, "%s" TWR_UNDO_STATE_FOLDER, root);
	compare(&change, old, next, root);
	error = twr_undo_state_write(next, folder, NEXT);
	if (!error && next->arp.count)
		error = put_sysctl(next, root);
	if (!error && change.count)
		error = twr_files_replace(change.folder, change.files, change.count);
	return error ?: promote(next, folder, root);
}

static int resolve(struct twr_undo_state *record, const char *folder, const char *root)
{
	struct twr_undo_state next;
	struct change change;
	bool reached = true;
	int error = twr_undo_state_read(&next, folder, NEXT);

	if (error)
		return error == -ENOENT ? 0 : error;
	compare(&change, record, &next, root);
	error = change.count ? twr_files_settle(change.folder) : 0;
	if (error)
		return error;
	for (unsigned int i = 0; i < change.count; i++)
		reached &= twr_file_is(change.folder, &change.files[i]);
	if (!reached)
		return put_sysctl(record, root) ?: twr_file_remove(folder, NEXT);
	*record = next;
	return promote(&next, folder, root);
}

int twr_undo_state_load(struct twr_undo_state *record, const char *root)
{
	char folder[PATH_MAX];
	int version, error;

	twr_print(folder, "%s" TWR_UNDO_STATE_FOLDER, root);
	version = read_versioned(record, folder, TWR_UNDO_STATE_NAME);
	/* If this fails, as on a full disk, the old file still serves. */
	if (version > 0 && version < TWR_UNDO_STATE_VERSION)
		twr_undo_state_write(record, folder, TWR_UNDO_STATE_NAME);
	error = version > 0 || version == -ENOENT ? resolve(record, folder, root) : version;
	if (error)
		return error;
	/* An owner who has removed one of our files does not want it back. */
	if (twr_file_is(folder, &(struct twr_file){ .name = TWR_ROUTING_FILE }))
		record->address.number = 0;
	twr_print(folder, "%s" TWR_SYSCTL_FOLDER, root);
	if (twr_file_is(folder, &(struct twr_file){ .name = TWR_SYSCTL_FILE })) {
		memset(&record->arp, 0, sizeof(record->arp));
		record->address = (struct twr_address_state){ .number = record->address.number };
	}
	twr_for_each(entry, record->entries, record->count) {
		struct twr_file absent = { 0 };

		if (!entry->via)
			continue;
		twr_print(folder, "%s/etc/%s", root, twr_via_folder(entry->via));
		twr_via_file(absent.name, sizeof(absent.name), entry->via, entry->netdev);
		if (twr_file_is(folder, &absent))
			entry->via = TWR_VIA_NOTHING;
	}
	return 0;
}
