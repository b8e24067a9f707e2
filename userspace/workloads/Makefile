# SPDX-License-Identifier: GPL-2.0

include ../build.mk

all: ../rdmafault-io

../rdmafault-io: $(call objects,$(wildcard *.c))
	$(LINK.c) -o $@ $^ $(shell pkg-config --libs libmnl) -ldl

clean:
	rm -rf ../rdmafault-io .build
