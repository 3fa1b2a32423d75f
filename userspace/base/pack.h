/* SPDX-License-Identifier: MIT */
/*
 * The encoding of the daemon's socket, frames and state: little-endian integers, and texts and
 * records that follow their 16-bit length. A reader ignores what follows the fields that it knows,
 * so a message or a record can grow. Running out of room or of bytes is sticky: check it once.
 */
#ifndef TWR_BASE_PACK_H
#define TWR_BASE_PACK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct twr_packer {
	uint8_t *data;
	size_t size;
	size_t length;
	bool full;
};

struct twr_unpacker {
	const uint8_t *data;
	size_t left;
	bool bad;
};

/* A packer with room for @bytes, which lasts until the end of the block. */
#define TWR_PACKER(bytes) ((struct twr_packer){ .data = (uint8_t[bytes]){ 0 }, .size = (bytes) })

void twr_pack(struct twr_packer *out, uint64_t value, unsigned int bytes);
void twr_pack_bytes(struct twr_packer *out, const void *bytes, size_t length);
void twr_pack_text(struct twr_packer *out, const char *text);
/* Starts a record. Give the result to twr_pack_end(). */
size_t twr_pack_begin(struct twr_packer *out);
void twr_pack_end(struct twr_packer *out, size_t begin);

/* What is missing reads as zeros. */
uint64_t twr_unpack(struct twr_unpacker *in, unsigned int bytes);
void twr_unpack_bytes(struct twr_unpacker *in, void *bytes, size_t length);
/* Cuts the text to fit, and always ends it with a NUL. */
void twr_unpack_text(struct twr_unpacker *in, char *text, size_t size);
struct twr_unpacker twr_unpack_record(struct twr_unpacker *in);

#endif /* TWR_BASE_PACK_H */
