# SPDX-License-Identifier: MIT
# Meson builds userspace, Kbuild the module, and scripts/ does the rest. See docs/lab.md.
.PHONY: all module check lint test test-long test-gpu demo bench-lab clean
.NOTPARALLEL:

all:
	@command -v meson >/dev/null || scripts/setup build
	@scripts/build build

# For the running kernel, or the one whose headers KDIR names.
KDIR ?= /lib/modules/$(shell uname -r)/build
module:
	@test -d '$(KDIR)' || { echo 'no kernel headers in $(KDIR): install them, or set KDIR'; exit 1; }
	@mkdir -p build/module
	@cp -ru Kbuild module build/module/
	@$(MAKE) -C '$(KDIR)' M='$(CURDIR)/build/module' modules

check:
	@scripts/setup check
	@scripts/test --quick

lint:
	@scripts/setup test
	@scripts/build build
	@scripts/lint

test:
	@scripts/setup test
	@scripts/test

test-long:
	@scripts/setup test
	@scripts/test --long

test-gpu:
	@scripts/build build
	@tests/gpu/run

demo:
	@scripts/setup lab
	@tests/lab/run --rate 50 scripts/demo.sh

bench-lab:
	@scripts/setup lab
	@tests/lab/bench

clean:
	rm -rf build
