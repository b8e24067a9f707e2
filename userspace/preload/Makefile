# SPDX-License-Identifier: GPL-2.0

include ../build.mk

LIBRARY ?= ../librdmafault.so

override CFLAGS += -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections -pthread

shared := $(wildcard $(root)/userspace/shm/*.c) $(root)/userspace/util/errno_name.c

all: $(LIBRARY)

# Its dlsym() and dlvsym() must end in a jump, whatever the flags.
.build/dlsym.o: override CFLAGS += -O2 -fno-sanitize=all

# Its threads outlive any dlclose(). Before glibc 2.34, it needs the two libraries that are named here.
$(LIBRARY): $(call objects,$(wildcard *.c) $(shared) $(core) $(engine)) symbols.map
	$(LINK.c) -shared -o $@ $(filter %.o,$^) -Wl,--version-script=symbols.map \
		-Wl,--gc-sections,-z,defs,-z,nodelete,-z,now,-Bsymbolic-functions \
		-Wl,--push-state,--no-as-needed,-l:libdl.so.2,-l:libpthread.so.0,--pop-state

clean:
	rm -rf $(LIBRARY) .build
