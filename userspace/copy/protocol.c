// SPDX-License-Identifier: MIT
#include "protocol.h"

const struct twr_pack_field twr_copy_order_format[] = {
	TWR_FIELD(twr_copy_order, rank, TWR_AS_U8),
	TWR_FIELD(twr_copy_order, ranks, TWR_AS_U8),
	TWR_FIELD(twr_copy_order, secret, TWR_AS_TEXT),
	{ 0 },
};

const struct twr_pack_field twr_copy_entry_format[] = {
	TWR_FIELD(twr_copy_entry, mode, TWR_AS_U16),
	TWR_FIELD(twr_copy_entry, size, TWR_AS_U64),
	TWR_FIELD(twr_copy_entry, modified.tv_sec, TWR_AS_U64),
	TWR_FIELD(twr_copy_entry, modified.tv_nsec, TWR_AS_U32),
	{ 0 },
};

const struct twr_pack_field twr_copy_row_format[] = {
	TWR_FIELD(twr_copy_row, entry, TWR_AS_U32),
	TWR_FIELD(twr_copy_row, block, TWR_AS_U32),
	TWR_FIELD(twr_copy_row, place, TWR_AS_U32),
	TWR_FIELD(twr_copy_row, hash, TWR_AS_U64),
	{ 0 },
};
