# SPDX-License-Identifier: GPL-2.0

include build.mk

# The library, the probe and the workloads' program have their own Makefiles. Every other folder
# belongs to the controller, which therefore starts on a machine without libibverbs.
sources := $(filter-out preload/% probe/% workloads/%,$(wildcard */*.c */*/*.c */*/*/*.c)) $(core)

.PHONY: library probe workloads
all: rdmafault library probe workloads

library:
	$(MAKE) -C preload

probe:
	$(MAKE) -C probe

workloads:
	$(MAKE) -C workloads

rdmafault: $(call objects,$(sources))
	$(LINK.c) -o $@ $^ $(shell pkg-config --libs libmnl json-c zlib libpcap ncursesw) -ldeflate \
		-pthread

clean:
	$(MAKE) -C preload clean
	$(MAKE) -C probe clean
	$(MAKE) -C workloads clean
	rm -rf rdmafault .build

versioned := .build/cmd/main.o .build/cmd/check/report.o
$(versioned): override CPPFLAGS += -DVERSION='$(shell sed -n 's/^PACKAGE_VERSION=//p' ../dkms.conf)'
$(versioned): ../dkms.conf
kernel_trouble = $(shell sed -n "s/^kernel_trouble='\(.*\)'/\1/p" lab/common.sh)
.build/cmd/sweep/kernel_log.o: override CPPFLAGS += \
	-DKERNEL_TROUBLE='"$(subst \,\\,$(kernel_trouble))"'
.build/cmd/sweep/kernel_log.o: lab/common.sh
.build/backend/driver/map.o: backend/driver/counters.map
.build/cmd/scenario/catalogue.o: $(wildcard catalogue/*)
