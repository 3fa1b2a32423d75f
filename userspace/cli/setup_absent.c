// SPDX-License-Identifier: MIT
#include "cli.h"

int twr_cmd_setup(int argc, char **argv)
{
	(void)argc;
	return twr_cli_fail("this build has no %s: libnl-route-3 or libsystemd was missing",
			    argv[0]);
}
