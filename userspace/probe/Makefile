# SPDX-License-Identifier: GPL-2.0

include ../build.mk

all: ../rdmafault-probe

../rdmafault-probe: $(call objects,$(wildcard *.c))
	$(LINK.c) -o $@ $^ -libverbs -lrdmacm -ldl

clean:
	rm -rf ../rdmafault-probe .build
