/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A circular list that is the same in the kernel and in userspace. */
#ifndef TWR_ENGINE_LIST_H
#define TWR_ENGINE_LIST_H

#include "port.h"

struct twr_list {
	struct twr_list *next, *prev;
};

static inline void twr_list_init(struct twr_list *node)
{
	node->next = node;
	node->prev = node;
}

/* Of a head: it has no entries. Of an entry: it is on no list. */
static inline bool twr_list_empty(const struct twr_list *node)
{
	return node->next == node;
}

static inline void twr_list_append(struct twr_list *head, struct twr_list *node)
{
	node->next = head;
	node->prev = head->prev;
	head->prev->next = node;
	head->prev = node;
}

static inline void twr_list_remove(struct twr_list *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
	twr_list_init(node);
}

/* The body may remove @node, but no other entry. */
#define twr_list_for_each(node, head)                                                         \
	for (struct twr_list *node = (head)->next, *node##_next = node->next; node != (head); \
	     node = node##_next, node##_next = node->next)

#endif /* TWR_ENGINE_LIST_H */
