// SPDX-License-Identifier: MIT
/* The nodes stand on an ellipse, with any switches inside it. */
#include <math.h>
#include <sys/param.h>

#include "page.h"
#include "term/text.h"

#define LEAST_WIDTH 132
#define COLUMN_WIDTH 9 /* more than a letter takes on average */
#define BOX_HEIGHT 34
#define LANE 22 /* between two cables that join the same nodes */

struct spot {
	double x, y;
};

struct drawing {
	FILE *out;
	const struct twr_map *map;
	int box_width;
	struct spot radius, nodes[TWR_MAX_NODES];
};

/* Each node is followed by a neighbour where it can be, so that a ring's cables do not cross. */
static void place_nodes(struct drawing *drawing)
{
	const struct twr_map *map = drawing->map;
	bool placed[TWR_MAX_NODES] = { false };

	for (unsigned int turn = 0, at = 0; turn < map->count; turn++) {
		double angle = M_PI + 2 * M_PI * (turn + (map->count > 2) * 0.5) / map->count;
		int next = -1;

		drawing->nodes[at] = (struct spot){ drawing->radius.x * cos(angle),
						    drawing->radius.y * sin(angle) };
		placed[at] = true;
		for (unsigned int i = 0; i < map->count; i++) {
			if (!placed[i] &&
			    (next < 0 || (map->links[at][i].ports && !map->links[at][next].ports)))
				next = (int)i;
		}
		at = next;
	}
}

static void draw_line(FILE *out, struct spot from, struct spot to, bool whole)
{
	fprintf(out,
		"<line x1=\"%.0f\" y1=\"%.0f\" x2=\"%.0f\" y2=\"%.0f\" stroke-width=\"3\" %s/>\n",
		from.x, from.y, to.x, to.y,
		whole ? "stroke=\"#1565c0\"" : "stroke=\"#c62f2f\" stroke-dasharray=\"7 5\"");
}

/* Just outside the box at @from. */
static void draw_port(const struct drawing *drawing, struct spot from, struct spot to,
		      unsigned int port)
{
	double dx = to.x - from.x, dy = to.y - from.y;
	double share = fmin((drawing->box_width / 2.0 + 16) / (fabs(dx) + 1),
			    (BOX_HEIGHT / 2.0 + 16) / (fabs(dy) + 1));

	fprintf(drawing->out,
		"<g transform=\"translate(%.0f %.0f)\"><circle r=\"9\" fill=\"#fff\" stroke=\"#586274\"/>"
		"<text y=\"4.5\" text-anchor=\"middle\">%u</text></g>\n",
		from.x + share * dx, from.y + share * dy, port);
}

static void draw_box(const struct drawing *drawing, struct spot at, const char *name,
		     const char *fill)
{
	fprintf(drawing->out,
		"<g transform=\"translate(%.0f %.0f)\"><rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" ",
		at.x, at.y, -drawing->box_width / 2, -BOX_HEIGHT / 2, drawing->box_width,
		BOX_HEIGHT);
	twr_html(
		drawing->out,
		"rx=\"6\" fill=\"$\" stroke=\"#586274\"/><text y=\"4.5\" text-anchor=\"middle\">$</text></g>\n",
		fill, name);
}

static void draw_cable(const struct drawing *drawing, unsigned int a, unsigned int port)
{
	const struct twr_map *map = drawing->map;

	for (unsigned int end = (a + 1) * TWR_MAP_PORTS; end < map->count * TWR_MAP_PORTS; end++) {
		unsigned int b = end / TWR_MAP_PORTS, ports = map->links[a][b].ports;
		unsigned int cables = __builtin_popcount(ports);
		double lane = __builtin_popcount(ports & ((1U << port) - 1)) - (cables - 1.0) / 2;
		struct spot from = drawing->nodes[a], to = drawing->nodes[b];
		double scale = lane * LANE / hypot(to.x - from.x, to.y - from.y);
		struct spot shift = { (from.y - to.y) * scale, (to.x - from.x) * scale };

		if (map->nodes[b].segments[end % TWR_MAP_PORTS] != map->nodes[a].segments[port])
			continue;
		from = (struct spot){ from.x + shift.x, from.y + shift.y };
		to = (struct spot){ to.x + shift.x, to.y + shift.y };
		draw_line(drawing->out, from, to, __builtin_popcount(map->links[a][b].rails) >= 2);
		draw_port(drawing, from, to, port);
		draw_port(drawing, to, from, end % TWR_MAP_PORTS);
	}
}

static void draw_switch(const struct drawing *drawing, unsigned int segment, struct spot at)
{
	const struct twr_map *map = drawing->map;

	for (unsigned int end = 0; end < map->count * TWR_MAP_PORTS; end++) {
		unsigned int node = end / TWR_MAP_PORTS;
		bool whole = false;

		if (map->nodes[node].segments[end % TWR_MAP_PORTS] != segment)
			continue;
		for (unsigned int other = 0; other < map->count; other++)
			whole |= __builtin_popcount(map->links[node][other].rails) >= 2;
		draw_line(drawing->out, drawing->nodes[node], at, whole);
		draw_port(drawing, drawing->nodes[node], at, end % TWR_MAP_PORTS);
	}
	draw_box(drawing, at, "switch", "#f1f3f7");
}

static void draw_links(const struct drawing *drawing)
{
	const struct twr_map *map = drawing->map;
	unsigned int switches[UINT8_MAX], count = 0;

	for (unsigned int end = 0; end < map->count * TWR_MAP_PORTS; end++) {
		unsigned int segment =
			map->nodes[end / TWR_MAP_PORTS].segments[end % TWR_MAP_PORTS];

		if (segment && twr_map_segment_size(map, segment) == 2)
			draw_cable(drawing, end / TWR_MAP_PORTS, end % TWR_MAP_PORTS);
	}
	for (unsigned int segment = 1; segment <= UINT8_MAX; segment++) {
		if (twr_map_segment_size(map, segment) > 2)
			switches[count++] = segment;
	}
	for (unsigned int i = 0; i < count; i++)
		draw_switch(
			drawing, switches[i],
			(struct spot){ (i - (count - 1) / 2.0) * (drawing->box_width + 20), 0 });
}

void twr_page_cabling(FILE *out, const struct twr_page *page)
{
	const struct twr_map *map = &page->map;
	struct drawing drawing = { .out = out, .map = map, .box_width = LEAST_WIDTH };
	double width, height;

	fputs("<h2>Cabling</h2>\n", out);
	if (!map->count) {
		fputs("<p>None: all ranks ran on one machine.</p>\n", out);
		return;
	}
	for (unsigned int i = 0; i < map->count; i++) {
		int needed = COLUMN_WIDTH * (2 + (int)twr_text_print(NULL, map->nodes[i].name));

		drawing.box_width = MAX(drawing.box_width, needed);
	}
	drawing.radius.x = MAX(230, 38.0 * map->count) * drawing.box_width / LEAST_WIDTH;
	drawing.radius.y = map->count > 2 ? drawing.radius.x / 2 : 0;
	width = 2 * drawing.radius.x + drawing.box_width + 8;
	height = 2 * drawing.radius.y + BOX_HEIGHT + 16;
	place_nodes(&drawing);
	fprintf(out,
		"<svg role=\"img\" aria-label=\"The cabling\" width=\"%.0f\" viewBox=\"%.0f %.0f %.0f %.0f\">\n",
		width, -width / 2, -height / 2, width, height);
	draw_links(&drawing);
	for (unsigned int i = 0; i < map->count; i++)
		draw_box(&drawing, drawing.nodes[i], map->nodes[i].name, "#e8f0fb");
	twr_html(
		out,
		"</svg>\n<p class=\"aside\">Topology: $. The numbers are ports. A red, dashed cable has fewer than two rails up.</p>\n",
		twr_map_topology(map));
}
