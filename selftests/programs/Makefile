# SPDX-License-Identifier: GPL-2.0

include ../../userspace/build.mk

all: bin/traffic bin/replay

bin/traffic: $(call objects,traffic.c traffic_setup.c)
bin/traffic: LDLIBS := -libverbs
bin/replay: $(call objects,replay.c $(wildcard $(root)/module/core/*.c))
bin/replay: LDLIBS := -lpcap -lz

bin/%:
	@mkdir -p $(@D)
	$(LINK.c) -o $@ $^ $(LDLIBS)

clean:
	rm -rf bin .build

all: bin/consumer bin/traffic-dlvsym

bin/consumer: $(call objects,$(wildcard consumer*.c))
bin/consumer: LDLIBS := -libverbs -lrdmacm -pthread
bin/traffic-dlvsym: $(call objects,traffic.c traffic_setup.c dlverbs.c)

all: bin/disguise.so

bin/disguise.so: .build/disguise.o
bin/disguise.so: LDLIBS := -shared
.build/disguise.o: override CFLAGS += -fPIC
