# SPDX-License-Identifier: MIT
.PHONY: all clean

all:
	@scripts/build build

clean:
	rm -rf build
