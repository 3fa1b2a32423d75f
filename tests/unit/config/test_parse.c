// SPDX-License-Identifier: MIT
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <twinrail.h>

#include <cmocka.h>

#include "config/config.h"

#define BYTES(text) text, sizeof(text) - 1

static const char plain[] = "port = a0, b0\nport = a1\nhalf-mbit = 50\nbackend = verbs\n";

static void assert_plain(const char *bytes, size_t size)
{
	struct twr_config config;

	if (twr_config_parse(&config, "f", bytes, size))
		fail_msg("%s", twr_last_error());
	assert_string_equal(config.ports.devices[0], "a0");
	assert_string_equal(config.ports.devices[1], "b0");
	assert_string_equal(config.ports.devices[2], "a1");
	assert_string_equal(config.ports.devices[3], "");
	assert_int_equal(config.half_mbit, 50);
	assert_int_equal(config.backend, TWR_CONFIG_VERBS);
}

static void an_empty_file_gives_the_defaults(void **state)
{
	struct twr_config config;

	assert_int_equal(twr_config_parse(&config, "f", "", 0), 0);
	assert_string_equal(config.ports.devices[0], "");
	assert_int_equal(config.half_mbit, 109000);
	assert_int_equal(config.backend, TWR_CONFIG_AUTO);
}

static void other_spellings_read_the_same(void **state)
{
	static const char *const texts[] = {
		plain,
		"port=a0,b0\r\nport=a1\r\nhalf-mbit=50\r\nbackend=verbs",
		"port=a0,b0\rport=a1\rhalf-mbit=50\rbackend=verbs\r",
		"\xef\xbb\xbfport=a0,b0\nport=a1\nhalf-mbit=50\nbackend=verbs\n",
		"PORT=a0,b0\nPort=a1\nHALF_MBIT=50\nBackend=Verbs\n",
		"\n \tport\t=  a0 ,\tb0  \n\n port=a1\nhalf mbit\xc2\xa0= 50 \nbackend = verbs\t\n \n",
		("# caf\xe9\n; old\nformat = 1\nport = \"a0, b0\" # left\nport = 'a1'\n"
		 "half-mbit = 050#\nbackend = \" verbs \"\n"),
	};

	for (size_t i = 0; i < sizeof(texts) / sizeof(*texts); i++)
		assert_plain(texts[i], strlen(texts[i]));
}

static void utf16_reads_the_same(void **state)
{
	for (int big = 0; big < 2; big++) {
		char wide[2 * sizeof(plain)] = { 0 };

		wide[big] = '\xff';
		wide[!big] = '\xfe';
		for (size_t i = 0; plain[i]; i++)
			wide[2 + 2 * i + big] = plain[i];
		assert_plain(wide, sizeof(wide));
	}
}

static void a_mistake_is_named_with_its_line(void **state)
{
	static const struct {
		const char *bytes;
		size_t size;
		const char *said;
	} cases[] = {
		{ BYTES("# a\r\n\r\nprot = a\r\n"),
		  "f:3: unknown key 'prot'; the keys are format, port" },
		{ BYTES("\r\rbackend verbs"), "f:3: expected KEY = VALUE, not 'backend verbs'" },
		{ BYTES("[twinrail]"), "f:1: expected KEY = VALUE" },
		{ BYTES("= 1"), "f:1: unknown key ''" },
		{ BYTES("backend = local"),
		  "f:1: backend takes auto, kernel or verbs, not 'local'" },
		{ BYTES("backend ="), "f:1: backend takes auto, kernel or verbs, not ''" },
		{ BYTES("backend=auto\nBACKEND=verbs"), "f:2: backend was already set on line 1" },
		{ BYTES("half-mbit = 109,000"), "f:1: half-mbit takes a whole number from 1 to" },
		{ BYTES("half-mbit = 0"), "not '0'" },
		{ BYTES("half-mbit = -1"), "not '-1'" },
		{ BYTES("half-mbit = 4294967346"), "not '4294967346'" },
		{ BYTES("port = a b"), "f:1: port takes one RDMA device, or two with a comma" },
		{ BYTES("port = a;b"), "f:1: port takes one RDMA device" },
		{ BYTES("port = \"a\", \"b\""), "f:1: port takes one RDMA device" },
		{ BYTES("port = a,b,c"), "f:1: port takes one RDMA device" },
		{ BYTES("port = ../a"), "f:1: port takes one RDMA device" },
		{ BYTES("port = a\nport = b, A"), "f:2: port names a twice" },
		{ BYTES("port=a\nport=b\nport=c\nport=d\nport=e"),
		  "f:5: port can be given at most 4" },
		{ BYTES("format = 2\nnovelty = 1"),
		  "f:1: format 2 is newer than the 1 of Twinrail" },
		{ BYTES("format = one"), "f:1: format takes 1, not 'one'" },
		{ BYTES("\nport = \x1b[2J"), "f:2: column 8 is not plain ASCII text (byte 0x1b)" },
		{ BYTES("\nport = a\0b"), "f:2: holds a zero byte" },
		{ BYTES("\xff\xfep"), "f: cannot read it as UTF-16" },
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		struct twr_config config = { .half_mbit = 7 };

		assert_int_equal(twr_config_parse(&config, "f", cases[i].bytes, cases[i].size),
				 -EINVAL);
		if (!strstr(twr_last_error(), cases[i].said))
			fail_msg("'%s' lacks '%s'", twr_last_error(), cases[i].said);
		assert_int_equal(config.half_mbit, 7);
	}
}

static void what_is_printed_reads_back(void **state)
{
	struct twr_config config, again;
	size_t size;
	char *text;
	FILE *out = open_memstream(&text, &size);

	assert_int_equal(twr_config_parse(&config, "f", BYTES(plain)), 0);
	twr_config_print(&config, out);
	fclose(out);
	assert_int_equal(twr_config_parse(&again, "f", text, size), 0);
	assert_memory_equal(&config, &again, sizeof(config));
	free(text);
}

static void only_a_file_that_was_named_must_exist(void **state)
{
	struct twr_config config;

	assert_int_equal(twr_config_read(&config, NULL, "/proc/self"), 0);
	assert_int_equal(config.half_mbit, 109000);
	assert_int_equal(twr_config_read(&config, "/proc/self/none", ""), -ENOENT);
	assert_int_equal(twr_config_read(&config, "/proc/self", ""), -EISDIR);
	assert_int_equal(twr_config_read(&config, "/dev/zero", ""), -EFBIG);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_empty_file_gives_the_defaults),
		cmocka_unit_test(other_spellings_read_the_same),
		cmocka_unit_test(utf16_reads_the_same),
		cmocka_unit_test(a_mistake_is_named_with_its_line),
		cmocka_unit_test(what_is_printed_reads_back),
		cmocka_unit_test(only_a_file_that_was_named_must_exist),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
