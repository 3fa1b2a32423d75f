// SPDX-License-Identifier: MIT
#include "lineage.h"

static bool has(const struct twr_lineage *lineage, uint64_t mark)
{
	bool found = false;

	for (unsigned int i = 0; i < lineage->count; i++)
		found |= lineage->marks[i] == mark;
	return found;
}

bool twr_lineage_follows(const struct twr_lineage *theirs, const struct twr_lineage *ours)
{
	bool all = true;

	for (unsigned int i = 0; i < ours->count && i < TWR_MARKS_CHECKED; i++)
		all &= has(theirs, ours->marks[i]);
	return all;
}

static void take(struct twr_lineage *into, const struct twr_lineage *from, unsigned int index)
{
	if (index < from->count && into->count < TWR_MARKS && !has(into, from->marks[index]))
		into->marks[into->count++] = from->marks[index];
}

void twr_lineage_extend(struct twr_lineage *lineage, uint64_t mark)
{
	struct twr_lineage next = { .epoch = lineage->epoch + 1, .count = 1, .marks = { mark } };

	for (unsigned int i = 0; i < TWR_MARKS; i++)
		take(&next, lineage, i);
	*lineage = next;
}

/* It draws no mark, so that nodes which merge the same two keys at once can take each other's. */
void twr_lineage_merge(struct twr_lineage *ours, const struct twr_lineage *theirs)
{
	struct twr_lineage next = { .epoch = theirs->epoch + 1 };

	for (unsigned int i = 0; i < TWR_MARKS; i++) {
		take(&next, ours, i);
		take(&next, theirs, i);
	}
	*ours = next;
}
