/* SPDX-License-Identifier: MIT */
/*
 * Prints aligned columns of plain text.
 * Start with `struct twr_text_table table = { .columns = columns, .column_count = N };`.
 */
#ifndef TWR_TERM_TABLE_H
#define TWR_TERM_TABLE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define TWR_TABLE_COLUMNS 16

struct twr_column {
	const char *title;
	bool right; /* aligned to the right, as numbers are */
};

struct twr_text_table {
	const struct twr_column *columns;
	unsigned int column_count; /* at most TWR_TABLE_COLUMNS */
	char **cells;
	size_t cell_count;
	bool out_of_memory;
};

/* Adds the next cell, row by row. */
void twr_table_cell(struct twr_text_table *table, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* Likewise, in the largest binary unit that fits. */
void twr_table_bytes(struct twr_text_table *table, uint64_t bytes);
/* Prints the titles and the rows, and frees the cells. Returns an enum twr_exit. */
int twr_table_print(struct twr_text_table *table, FILE *out);

#endif /* TWR_TERM_TABLE_H */
