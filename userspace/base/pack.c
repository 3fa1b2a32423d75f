// SPDX-License-Identifier: MIT
#include "pack.h"

#include <endian.h>
#include <string.h>

void twr_pack_bytes(struct twr_packer *out, const void *bytes, size_t length)
{
	if (length > out->size - out->length)
		out->full = true;
	if (out->full || !length)
		return;
	memcpy(out->data + out->length, bytes, length);
	out->length += length;
}

void twr_pack(struct twr_packer *out, uint64_t value, unsigned int bytes)
{
	uint64_t little = htole64(value);

	twr_pack_bytes(out, &little, bytes);
}

size_t twr_pack_begin(struct twr_packer *out)
{
	twr_pack(out, 0, 2);
	return out->length;
}

void twr_pack_end(struct twr_packer *out, size_t begin)
{
	size_t length = out->length - begin;

	if (length > UINT16_MAX)
		out->full = true;
	if (out->full)
		return;
	out->data[begin - 2] = (uint8_t)length;
	out->data[begin - 1] = (uint8_t)(length >> 8);
}

void twr_pack_text(struct twr_packer *out, const char *text)
{
	size_t begin = twr_pack_begin(out);

	twr_pack_bytes(out, text, strlen(text));
	twr_pack_end(out, begin);
}

static struct twr_unpacker take(struct twr_unpacker *in, size_t length)
{
	struct twr_unpacker part = { .data = in->data, .left = length };

	if (in->bad || length > in->left) {
		in->bad = true;
		return (struct twr_unpacker){ .data = in->data, .bad = true };
	}
	in->data += length;
	in->left -= length;
	return part;
}

void twr_unpack_bytes(struct twr_unpacker *in, void *bytes, size_t length)
{
	struct twr_unpacker part = take(in, length);

	if (part.bad)
		memset(bytes, 0, length);
	else
		memcpy(bytes, part.data, length);
}

uint64_t twr_unpack(struct twr_unpacker *in, unsigned int bytes)
{
	uint64_t little = 0;

	twr_unpack_bytes(in, &little, bytes);
	return le64toh(little);
}

struct twr_unpacker twr_unpack_record(struct twr_unpacker *in)
{
	return take(in, twr_unpack(in, 2));
}

void twr_unpack_text(struct twr_unpacker *in, char *text, size_t size)
{
	struct twr_unpacker record = twr_unpack_record(in);
	size_t length = record.left < size ? record.left : size - 1;

	twr_unpack_bytes(&record, text, length);
	text[length] = '\0';
}
