# SPDX-License-Identifier: MIT
.PHONY: all clean

all: build/meson/build.ninja
	meson install -C build/meson --only-changed --quiet

build/meson/build.ninja:
	meson setup build/meson --prefix '$(CURDIR)/build' --libdir lib

clean:
	rm -rf build
