# SPDX-License-Identifier: GPL-2.0
# Builds the KUnit cases of module/tests/ as a program, with ASan and UBSan.

CFLAGS := -O1 -g
include ../../userspace/build.mk

override CPPFLAGS += -I.
override CFLAGS += -fsanitize=address,undefined -fno-sanitize-recover=all
# The kernel is compiled without this warning, and KUnit's comparisons rely on that.
override CFLAGS += -Wno-sign-compare

all: .build/unit

# ASan cannot start a position-independent program under the widest address randomisation.
.build/unit: $(call objects,kunit.c $(sort $(wildcard $(root)/module/tests/*.c)) $(core) $(engine))
	$(LINK.c) -no-pie -o $@ $^ -lz -ldeflate

clean:
	rm -rf .build
