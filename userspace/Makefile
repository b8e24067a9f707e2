# SPDX-License-Identifier: GPL-2.0

include build.mk

sources := $(wildcard *.c sweep/*.c) $(addprefix $(root)/module/core/, action.c action_verbs.c addr.c \
	match.c names.c packet.c reach.c rule.c scan.c selector.c text.c trigger.c)

vpath %.c sweep

all: rdmafault

rdmafault: $(call objects,$(sources))
	$(LINK.c) -o $@ $^ $(shell pkg-config --libs libmnl json-c zlib)

clean:
	rm -rf rdmafault .build
