# SPDX-License-Identifier: GPL-2.0

include ../build.mk

LIBRARY ?= ../librdmafault.so

override CFLAGS += -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections -pthread

shared := $(wildcard $(root)/userspace/shm/*.c) $(root)/userspace/util/errno_name.c

all: $(LIBRARY)

# Its dlopen() and dlvsym() must end in a jump, whatever the flags.
.build/dlopen.o: override CFLAGS += -O2 -fno-sanitize=all

# Its threads outlive any dlclose().
$(LIBRARY): $(call objects,$(wildcard *.c) $(shared) $(core) $(engine)) symbols.map
	$(LINK.c) -shared -o $@ $(filter %.o,$^) -Wl,--version-script=symbols.map \
		-Wl,--gc-sections,--as-needed,-z,nodelete,-z,now,-Bsymbolic-functions -libverbs -ldl

clean:
	rm -rf $(LIBRARY) .build
