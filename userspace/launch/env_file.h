/* SPDX-License-Identifier: MIT */
/* The files that a container engine's --env-file takes: NAME=VALUE lines, with no quoting. */
#ifndef TWR_ENV_FILE_H
#define TWR_ENV_FILE_H

#include "base/words.h"

/*
 * Adds the file's variables to @env, taking a bare NAME from @own. Returns 0, or -errno with the
 * cause in twr_last_error(). For -EACCES and -ESPIPE the engine may still be able to read it.
 */
int twr_env_file_read(struct twr_words *env, const char *path, const struct twr_words *own);

#endif /* TWR_ENV_FILE_H */
