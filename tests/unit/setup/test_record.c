// SPDX-License-Identifier: MIT
/* The undo state's format. Earlier releases wrote record-1 and record-2, in those versions. */
#include <limits.h>
#include <stdlib.h>

#include "base/durable.h"
#include "base/format.h"
#include "setup/agent/arp.h"
#include "setup/agent/render.h"
#include "world.h"

#define VERSION_AT 8

static char root[] = "/dev/shm/twinrail-test-XXXXXX", folder[PATH_MAX];
static struct twr_undo_state old, loaded;
static uint8_t bytes[4096];

static size_t fetch(const char *from, const char *name)
{
	ssize_t size = twr_file_read(from, name, bytes, sizeof(bytes));

	assert_true(size > 0);
	return size;
}

static int read_back(size_t size)
{
	assert_ok(twr_file_write(folder, TWR_UNDO_STATE_NAME, bytes, size));
	return twr_undo_state_read(&loaded, folder, TWR_UNDO_STATE_NAME);
}

static void version_1_opens_whole_and_gains_a_checksum(void **state)
{
	const struct twr_undo_entry *entry = old.entries;
	struct twr_prefix was = prefix("192.168.100.11/24"), is = prefix("10.213.0.1/24");

	assert_ok(read_back(fetch(SOURCES, "record-1")));
	old = loaded;
	assert_true(old.serial == 3 && old.joined && old.count == 2 && !old.arp.count);
	assert_string_equal(old.hosts[0], "spark2=me@spark2.local");
	assert_string_equal(entry->netdev, "enP2p1s0f0np0");
	assert_true(entry->changed && entry->via == TWR_VIA_NETPLAN_NM && entry[1].narrow);
	assert_true(twr_setting_has(&entry->setting, &is) && entry->setting.mtu == 9000);
	assert_true(twr_setting_has(&entry->before.setting, &was));
	assert_int_equal(entry->before.setting.mtu, 1500);
	assert_holds(entry->before.file, "netplan-enP2p1s0f0np0");
	assert_holds(entry->text, "10.213.0.1/24");

	assert_ok(twr_undo_state_load(&loaded, root));
	assert_ok(read_back(fetch(folder, TWR_UNDO_STATE_NAME)));
	assert_int_equal(bytes[VERSION_AT], TWR_UNDO_STATE_VERSION);
	assert_memory_equal(&loaded, &old, sizeof(old));
}

static void version_2_opens_whole_and_gains_no_address(void **state)
{
	assert_ok(twr_undo_state_read(&old, SOURCES, "record-1"));
	assert_ok(twr_arp_enter(&old.arp, "enp1s0f0np0"));
	assert_ok(read_back(fetch(SOURCES, "record-2")));
	assert_memory_equal(&loaded, &old, sizeof(old));

	assert_ok(twr_undo_state_load(&loaded, root));
	assert_ok(read_back(fetch(folder, TWR_UNDO_STATE_NAME)));
	assert_int_equal(bytes[VERSION_AT], TWR_UNDO_STATE_VERSION);
	assert_memory_equal(&loaded, &old, sizeof(old));
}

/* Only the version, and what follows the old fields, differ. */
static void the_fields_of_version_1_are_written_as_they_were(void **state)
{
	enum {
		FIELDS_AT = VERSION_AT + 4
	};
	size_t size = fetch(SOURCES, "record-1");
	uint8_t stored[sizeof(bytes)];

	memcpy(stored, bytes, size);
	assert_ok(read_back(size));
	assert_ok(twr_undo_state_write(&loaded, folder, TWR_UNDO_STATE_NAME));
	fetch(folder, TWR_UNDO_STATE_NAME);
	assert_memory_equal(bytes + FIELDS_AT, stored + FIELDS_AT, size - FIELDS_AT);
}

static void any_damage_is_refused(void **state)
{
	size_t size;

	assert_ok(twr_undo_state_read(&old, SOURCES, "record-1"));
	assert_ok(twr_arp_enter(&old.arp, "enp1s0f0np0"));
	old.address = (struct twr_address_state){ 0x0ad60001, true, old.arp };
	assert_ok(twr_undo_state_write(&old, folder, TWR_UNDO_STATE_NAME));
	size = fetch(folder, TWR_UNDO_STATE_NAME);
	for (size_t at = 0; at < size; at++) {
		assert_refused(read_back(at), EBADMSG, "setup is corrupt");
		bytes[at] ^= 1 << at % 8;
		assert_true(read_back(size) < 0);
		bytes[at] ^= 1 << at % 8;
	}
	assert_ok(read_back(size));
	assert_memory_equal(&loaded, &old, sizeof(old));
	assert_refused(read_back(size + 1), EBADMSG, "setup is corrupt");
	bytes[VERSION_AT] = 1;
	assert_refused(read_back(size), EBADMSG, "setup is corrupt");
	bytes[VERSION_AT] = 4;
	assert_refused(read_back(size), EPROTONOSUPPORT, "format version 4");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(version_1_opens_whole_and_gains_a_checksum),
		cmocka_unit_test(version_2_opens_whole_and_gains_no_address),
		cmocka_unit_test(the_fields_of_version_1_are_written_as_they_were),
		cmocka_unit_test(any_damage_is_refused),
	};
	int failed = !mkdtemp(root);

	twr_print(folder, "%s" TWR_UNDO_STATE_FOLDER, root);
	failed = failed || cmocka_run_group_tests(tests, NULL, NULL);
	twr_folder_remove(root);
	return failed;
}
