/* SPDX-License-Identifier: MIT */
/*
 * Comes first in every C file. What we build is loaded into containers with glibc 2.35, but from
 * 2.38 on _GNU_SOURCE binds strtol(), sscanf() and their kin to new symbols, only to accept "0b".
 */
#include <features.h>

#undef __GLIBC_USE_C2X_STRTOL
#define __GLIBC_USE_C2X_STRTOL 0
#undef __GLIBC_USE_C23_STRTOL
#define __GLIBC_USE_C23_STRTOL 0
