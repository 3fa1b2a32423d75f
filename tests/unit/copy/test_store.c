// SPDX-License-Identifier: MIT
/* What a receiver does with lists and blocks that no sound sender makes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/durable.h"
#include "base/memory.h"
#include "base/sysfs.h"
#include "copy/store.h"

static char folder[64], destination[80], said[4096];
static struct twr_copy_frame frame;
static struct twr_store store;
static unsigned int wanted;

static void want(const struct twr_copy_row *row)
{
	wanted++;
}

static void complain(const char *text)
{
	twr_extend(said, "%s\n", text);
}

static int set_up(void **state)
{
	store = (struct twr_store){ .want = want, .complain = complain };
	frame.bytes = twr_frame_room();
	wanted = 0;
	*said = '\0';
	strcpy(folder, "/tmp/twinrail-store-XXXXXX");
	return !mkdtemp(folder) || twr_store_open(&store, twr_print(destination, "%s/to", folder));
}

static int tear_down(void **state)
{
	twr_folder_remove(folder);
	free(frame.bytes);
	return 0;
}

/* A file has one byte. */
static void list(mode_t kind, const char *name, const char *target)
{
	struct twr_packer out = { .data = frame.bytes, .size = TWR_FRAME_SIZE };
	struct twr_copy_entry entry = { .mode = kind | 0777, .size = 1 };

	twr_pack_fields(&out, twr_copy_entry_format, &entry);
	twr_pack_text(&out, name);
	twr_pack_text(&out, target);
	frame.length = out.length;
	twr_store_list(&store, &frame);
}

static void send_byte(uint32_t entry, uint32_t place, char byte)
{
	struct twr_packer out = { .data = frame.bytes, .size = TWR_FRAME_SIZE };
	struct twr_copy_row row = { .entry = entry, .place = place, .hash = XXH3_64bits("x", 1) };

	twr_pack(&out, byte, 1);
	frame.data = 1;
	frame.length = twr_pack_fields(&out, twr_copy_row_format, &row)->length;
	twr_store_write(&store, &frame);
}

static int count_in(const char *path)
{
	return twr_sysfs_list(AT_FDCWD, path, NULL, NULL);
}

static void no_name_or_link_leads_outside(void **state)
{
	const char *names[] = {
		"../f", "..", TWR_PATH("%s/f", folder), "up/f", "./../f", "/f", ""
	};
	struct stat about;

	list(S_IFLNK, "up", "..");
	list(S_IFDIR, "up", "");
	list(S_IFDIR, "up/", "");
	twr_for_each(name, names, TWR_LENGTH(names)) {
		list(S_IFREG, *name, "");
		list(S_IFDIR, *name, "");
		list(S_IFLNK, *name, "x");
	}
	twr_store_survey(&store);
	for (uint32_t entry = 0; entry <= store.count; entry++)
		send_byte(entry, 0, 'x');
	twr_store_close(&store, true);

	assert_non_null(strstr(said, "to/../f: that is outside the destination"));
	assert_int_equal(wanted, 0);
	assert_int_equal(count_in(folder), 1);
	assert_int_equal(count_in(destination), 1);
	assert_int_equal(stat(folder, &about), 0);
	assert_int_equal(about.st_mode & 0777, 0700);
}

static void a_damaged_block_makes_no_file(void **state)
{
	list(S_IFREG, "flipped", "");
	list(S_IFREG, "misplaced", "");
	list(S_IFREG, "never sent", "");
	list(S_IFREG, "sound", "");
	twr_store_survey(&store);
	send_byte(0, 0, 'y');
	send_byte(1, UINT32_MAX - 1, 'x');
	send_byte(3, 0, 'x');
	twr_store_close(&store, true);

	assert_non_null(strstr(said, "flipped: its checksum is wrong"));
	assert_non_null(strstr(said, "1 file did not arrive"));
	assert_int_equal(count_in(destination), 1);
	assert_int_equal(access(TWR_PATH("%s/sound", destination), F_OK), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(no_name_or_link_leads_outside, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_damaged_block_makes_no_file, set_up, tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
