// SPDX-License-Identifier: MIT
#include "table.h"

#include <stdarg.h>
#include <stdlib.h>

#include "text.h"

#define GAP 2

void twr_table_cell(struct twr_text_table *table, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	*twr_grow(table->cells, table->cell_count) = twr_vasprintf(format, args);
	va_end(args);
}

/* Row 0 is the titles. */
static const char *cell_at(const struct twr_text_table *table, size_t row, unsigned int column)
{
	size_t index;

	if (!row)
		return table->columns[column].title;
	index = (row - 1) * table->column_count + column;
	return index < table->cell_count ? table->cells[index] : "";
}

static void print_row(const struct twr_text_table *table, size_t row, const size_t *widths,
		      FILE *out)
{
	size_t owed = 0; /* spaces wait for text, so that no line ends in them */

	for (unsigned int column = 0; column < table->column_count; column++) {
		const char *text = cell_at(table, row, column);
		size_t spare = widths[column] - twr_text_print(NULL, text);
		size_t before = table->columns[column].right ? spare : 0;

		owed += before;
		if (*text) {
			fprintf(out, "%*s", (int)owed, "");
			twr_text_print(out, text);
			owed = 0;
		}
		owed += spare - before + GAP;
	}
	fputc('\n', out);
}

void twr_table_print(struct twr_text_table *table, FILE *out)
{
	size_t rows = 1 + (table->cell_count + table->column_count - 1) / table->column_count;
	size_t widths[TWR_TABLE_COLUMNS] = { 0 };

	for (size_t row = 0; row < rows; row++) {
		for (unsigned int column = 0; column < table->column_count; column++) {
			size_t width = twr_text_print(NULL, cell_at(table, row, column));

			if (width > widths[column])
				widths[column] = width;
		}
	}
	for (size_t row = 0; row < rows; row++)
		print_row(table, row, widths, out);
	while (table->cell_count)
		free(table->cells[--table->cell_count]);
	free(table->cells);
	table->cells = NULL;
}

void twr_table_figure(struct twr_text_table *table, double value)
{
	twr_table_cell(table, value > 0 ? "%.1f" : "-", value);
}

void twr_table_bytes(struct twr_text_table *table, uint64_t bytes)
{
	twr_table_cell(table, "%s", TWR_BYTES_TEXT(bytes));
}
