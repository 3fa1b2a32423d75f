# SPDX-License-Identifier: MIT
# Meson builds userspace, Kbuild the module, and scripts/ does the rest. See docs/lab.md.
.PHONY: all check lint test test-gpu demo bench-lab clean
.NOTPARALLEL:

all:
	@command -v meson >/dev/null || scripts/setup build
	@scripts/build build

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
