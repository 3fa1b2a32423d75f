// SPDX-License-Identifier: MIT
#include "cell.h"

#include "engine/port.h"
#include "leg.h"

/* A GPU may poll the destination itself, and needs each such line of it written at once. */
#define LINE 128U

struct cell_head {
	__le32 epoch;
	__le32 reserved[3];
};

struct item_head {
	__le64 address;
	__le32 length;
	__le32 message;
};

static uint32_t padded(uint32_t length)
{
	return (length + sizeof(struct item_head) - 1) & -sizeof(struct item_head);
}

struct twr_cell_writer twr_cell_begin(uint8_t *cell, uint32_t epoch)
{
	struct cell_head head = { .epoch = cpu_to_le32(epoch) };

	memcpy(cell, &head, sizeof(head));
	return (struct twr_cell_writer){ .cell = cell, .length = sizeof(head) };
}

static const uint8_t *source_of(const struct twr_detour_work *work)
{
	return work->op == TWR_DETOUR_WRITE ? (const uint8_t *)(uintptr_t)work->address :
					      work->bytes;
}

bool twr_cell_pack(struct twr_cell_writer *writer, struct twr_backlog *backlog)
{
	while (backlog->next < backlog->count) {
		const struct twr_detour_work *work = &backlog->work[backlog->next];
		uint32_t length = work->length - backlog->packed;
		uint64_t address = work->remote + backlog->packed;
		struct item_head head;
		uint32_t room;

		if (writer->length + sizeof(head) + 2UL * LINE > TWR_CELL_SIZE)
			return false;
		room = TWR_CELL_SIZE - writer->length - sizeof(head);
		if (length > room)
			length = room - (address + room) % LINE;
		head = (struct item_head){ cpu_to_le64(address), cpu_to_le32(length),
					   cpu_to_le32(work->op == TWR_DETOUR_MESSAGE) };
		memcpy(writer->cell + writer->length, &head, sizeof(head));
		writer->length += sizeof(head);
		memcpy(writer->cell + writer->length, source_of(work) + backlog->packed, length);
		writer->length += padded(length);

		backlog->packed += length;
		if (backlog->packed < work->length)
			return false;
		writer->chains += work->flags & TWR_DETOUR_LAST;
		backlog->packed = 0;
		backlog->next++;
	}
	return true;
}

struct twr_cell_reader twr_cell_open(const uint8_t *cell, uint32_t length)
{
	struct cell_head head;

	if (length < sizeof(head) || length > TWR_CELL_SIZE)
		return (struct twr_cell_reader){ 0 };
	memcpy(&head, cell, sizeof(head));
	return (struct twr_cell_reader){ cell + sizeof(head), length - sizeof(head),
					 le32_to_cpu(head.epoch) };
}

int twr_cell_read(struct twr_cell_reader *reader, struct twr_cell_item *item)
{
	struct item_head head;
	uint32_t length;

	if (reader->left < sizeof(head))
		return reader->left ? -1 : 0;
	memcpy(&head, reader->next, sizeof(head));
	length = le32_to_cpu(head.length);
	if (length > TWR_CELL_SIZE || padded(length) > reader->left - sizeof(head) ||
	    (head.message && length > TWR_DETOUR_INLINE))
		return -1;
	*item = (struct twr_cell_item){ head.message, length, le64_to_cpu(head.address),
					reader->next + sizeof(head) };
	reader->next += sizeof(head) + padded(length);
	reader->left -= sizeof(head) + padded(length);
	return 1;
}
