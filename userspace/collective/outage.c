// SPDX-License-Identifier: MIT
#include "outage.h"

#include <string.h>

#include "base/format.h"

static const char *const port_names[] = { "", "port 0", "port 1", "ports 0 and 1" };

static const char *node_of(const struct twr_roster *roster, unsigned int rank)
{
	return roster->ranks[rank].node;
}

static unsigned int ports_between(const struct twr_roster *roster, unsigned int from,
				  unsigned int to)
{
	return roster->links[from][to].between ? 0 : roster->links[from][to].ports & 3U;
}

/* Whether a port that leads from @from to @to also leads to a third node. */
static bool is_switched(const struct twr_roster *roster, unsigned int ranks, unsigned int from,
			unsigned int to)
{
	for (unsigned int rank = 0; rank < ranks; rank++)
		if (strcmp(node_of(roster, rank), node_of(roster, to)) != 0 &&
		    (ports_between(roster, from, rank) & ports_between(roster, from, to)))
			return true;
	return false;
}

/*
 * Both ends of a direct cable see it go, so they name both, in the order of their names. On a
 * switch only the node that is cut off sees anything wrong at its own end.
 */
bool twr_outage_describe(char *text, size_t size, const struct twr_roster *roster,
			 unsigned int ranks, struct twr_outage outage)
{
	unsigned int a = outage.reporter, b = outage.lost, ports;
	bool switched, swap;

	if (a >= ranks || b >= ranks || !ports_between(roster, a, b))
		return false;
	switched = is_switched(roster, ranks, a, b);
	swap = switched ? !outage.at_reporter : strcmp(node_of(roster, a), node_of(roster, b)) > 0;
	if (swap) {
		a = outage.lost;
		b = outage.reporter;
	}
	ports = ports_between(roster, a, b);
	twr_format(text, size, "the cable%s %s %s of %s", ports == 3 ? "s" : "",
		   switched ? "in" : "between", port_names[ports], node_of(roster, a));
	if (!switched)
		twr_append(text, size, " and %s of %s", port_names[ports_between(roster, b, a)],
			   node_of(roster, b));
	return true;
}
