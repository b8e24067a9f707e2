# SPDX-License-Identifier: GPL-2.0

include build.mk

# The library has a Makefile of its own; every other folder belongs to the controller.
sources := $(filter-out preload/%,$(wildcard */*.c */*/*.c */*/*/*.c)) $(core)

.PHONY: library
all: rdmafault library

library:
	$(MAKE) -C preload

rdmafault: $(call objects,$(sources))
	$(LINK.c) -o $@ $^ $(shell pkg-config --libs libmnl json-c zlib libdeflate libpcap ncursesw)

clean:
	$(MAKE) -C preload clean
	rm -rf rdmafault .build

.build/cmd/main.o: override CPPFLAGS += -DVERSION='$(shell sed -n 's/^PACKAGE_VERSION=//p' ../dkms.conf)'
.build/cmd/main.o: ../dkms.conf
.build/backend/driver/map.o: backend/driver/counters.map
.build/cmd/scenario/catalogue.o: $(wildcard catalogue/*)
