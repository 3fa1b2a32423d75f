// SPDX-License-Identifier: MIT
/* A configuration file is refused with its line, or can be printed and read back the same. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <twinrail.h>

#include "config/config.h"
#include "fuzz.h"

static char *print(const struct twr_config *config)
{
	size_t size;
	char *text;
	FILE *out = open_memstream(&text, &size);

	twr_config_print(config, out);
	fclose(out);
	return text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct twr_config config;
	char *first, *second;
	int error;

	twr_config_defaults(&config);
	if (twr_config_parse(&config, "file", data, size)) {
		assert(!strncmp(twr_last_error(), "file:", 5));
		return 0;
	}
	first = print(&config);
	twr_config_defaults(&config);
	error = twr_config_parse(&config, "printed", first, strlen(first));
	second = print(&config);
	assert(!error && !strcmp(first, second));
	free(first);
	free(second);
	return 0;
}
