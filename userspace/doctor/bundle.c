// SPDX-License-Identifier: MIT
/*
 * The command line builds with no library but libc, and the bundle is two small texts. So the
 * archive is written here, and its gzip form stores them as they are.
 */
#include "bundle.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <tar.h>
#include <time.h>

#include "anonymize.h"
#include "base/error.h"
#include "base/file.h"

#define BLOCK 512
#define STORED_MAX 65535U

struct text {
	char *bytes;
	size_t length;
};

struct tar_header {
	char name[100], mode[8], user[8], group[8], size[12], date[12], sum[8], type, link[100];
	char magic[6], version[2], rest[247];
};

_Static_assert(sizeof(struct tar_header) == BLOCK, "a tar header is one block");

static const char zeros[2 * BLOCK];

static void add_member(FILE *tar, const char *name, struct text text)
{
	struct tar_header header = {
		.mode = "0000644",
		.user = "0000000",
		.group = "0000000",
		.type = REGTYPE,
		.magic = TMAGIC,
		.version = { '0', '0' },
	};
	unsigned int sum = 0;

	snprintf(header.name, sizeof(header.name), "%s", name);
	snprintf(header.size, sizeof(header.size), "%011o", (unsigned int)text.length);
	snprintf(header.date, sizeof(header.date), "%011o", (unsigned int)time(NULL));
	memset(header.sum, ' ', sizeof(header.sum));
	for (size_t i = 0; i < BLOCK; i++)
		sum += ((const uint8_t *)&header)[i];
	snprintf(header.sum, sizeof(header.sum), "%06o", sum & 0777777);
	fwrite(&header, BLOCK, 1, tar);
	fwrite(text.bytes, 1, text.length, tar);
	fwrite(zeros, 1, -text.length % BLOCK, tar);
}

static void put_number(FILE *out, uint32_t value, int bytes)
{
	while (bytes--) {
		fputc((uint8_t)value, out);
		value >>= 8;
	}
}

static void write_plain(FILE *out, const void *context)
{
	const struct text *tar = context;

	fwrite(tar->bytes, 1, tar->length, out);
}

/* RFC 1952, around the stored blocks of RFC 1951. */
static void write_gzip(FILE *out, const void *context)
{
	const struct text *tar = context;
	uint32_t crc = UINT32_MAX;

	fwrite("\x1f\x8b\x08\0\0\0\0\0\0\x03", 1, 10, out);
	for (size_t at = 0; at < tar->length; at += STORED_MAX) {
		uint32_t length = tar->length - at < STORED_MAX ? tar->length - at : STORED_MAX;

		put_number(out, at + length == tar->length, 1);
		put_number(out, length, 2);
		put_number(out, ~length, 2);
		fwrite(tar->bytes + at, 1, length, out);
	}
	for (size_t i = 0; i < tar->length; i++) {
		crc ^= (uint8_t)tar->bytes[i];
		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
	}
	put_number(out, ~crc, 4);
	put_number(out, tar->length, 4);
}

static void print_facts(FILE *out, const struct twr_cluster_facts *cluster,
			const struct twr_report *report)
{
	(void)report;
	twr_cluster_facts_write(out, cluster);
}

static bool add_printed(FILE *tar, const char *name, twr_report_printer *print,
			const struct twr_cluster_facts *cluster, const struct twr_report *report)
{
	struct text text = { 0 };
	FILE *out = open_memstream(&text.bytes, &text.length);
	bool whole;

	if (!out)
		return false;
	print(out, cluster, report);
	whole = !ferror(out);
	whole &= !fclose(out);
	if (whole)
		add_member(tar, name, text);
	free(text.bytes);
	return whole;
}

int twr_bundle_save(const char *path, struct twr_cluster_facts *cluster, twr_report_printer *print)
{
	bool gzip = strlen(path) > 2 && !strcmp(path + strlen(path) - 2, "gz");
	struct twr_report report = { 0 };
	struct text tar = { 0 };
	FILE *out = open_memstream(&tar.bytes, &tar.length);
	bool whole = out && !twr_anonymize(cluster) && !twr_diagnose(&report, cluster) &&
		     add_printed(out, TWR_BUNDLE_REPORT, print, cluster, &report) &&
		     add_printed(out, TWR_BUNDLE_FACTS, print_facts, cluster, &report) &&
		     fwrite(zeros, sizeof(zeros), 1, out) && !ferror(out);
	int error;

	whole &= out && !fclose(out);
	error = whole ? twr_file_replace(path, gzip ? write_gzip : write_plain, &tar) :
			twr_fail(-ENOMEM, "out of memory for the bundle");
	twr_report_free(&report);
	free(tar.bytes);
	return error;
}
