# SPDX-License-Identifier: GPL-2.0
# How user space is compiled, the controller and the tests' programs alike.

root := $(dir $(lastword $(MAKEFILE_LIST)))..

CFLAGS ?= -O2 -g
override CFLAGS += -std=gnu11 -Wall -Wextra -Wshadow -Wmissing-prototypes -Wformat=2 \
	-Wno-unused-parameter -Wno-missing-field-initializers $(WERROR)
# RHEL and Ubuntu build packages with LTO, which loses what top-level assembly defines.
override CFLAGS += -fno-lto
override CPPFLAGS += -D_GNU_SOURCE -I$(root)/userspace -I$(root)/module

# The verbs engine links only into a program that defines its rf_side_*() functions.
engine := $(wildcard $(root)/module/core/verbs/*.c)
core := $(filter-out $(engine),$(wildcard $(root)/module/core/*.c $(root)/module/core/*/*.c))
objects = $(patsubst %.c,.build/%.o,$(patsubst $(root)/userspace/%,%,$(1:$(root)/module/%=%)))
vpath %.c $(root)/module $(root)/userspace

.build/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE.c) -MMD -MP -o $@ $<

.PHONY: all clean
all:

-include $(wildcard .build/*.d .build/*/*.d .build/*/*/*.d .build/*/*/*/*.d)
