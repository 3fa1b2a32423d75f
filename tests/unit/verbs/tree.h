/* SPDX-License-Identifier: MIT */
/* A temporary folder for a test to fill. Files are named from its top. */
#ifndef TWR_TEST_TREE_H
#define TWR_TEST_TREE_H

#include <stdio.h>
#include <unistd.h>

#include "../lib/test.h"

int make_tree(void **state);
int remove_tree(void **state);

/* Valid until the next call of any of these. */
char *at(const char *file);
/* Makes the folders on the way. */
void put(const char *file, const char *bytes, size_t length);
void drop(const char *file);

#endif /* TWR_TEST_TREE_H */
