// SPDX-License-Identifier: MIT
/* Runs a fuzzer on one input from standard input, with no libFuzzer: for a debugger. */
#include <stdio.h>

#include "fuzz.h"

int main(void)
{
	static uint8_t input[1 << 20];

	return LLVMFuzzerTestOneInput(input, fread(input, 1, sizeof(input), stdin));
}
