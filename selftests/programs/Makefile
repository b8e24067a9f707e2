# SPDX-License-Identifier: GPL-2.0

include ../../userspace/build.mk

all: bin/core_rate bin/decisions bin/peer bin/traffic

bin/traffic: $(call objects,traffic.c traffic_setup.c)
bin/traffic: LDLIBS := -libverbs

bin/peer: $(call objects,peer.c traffic_setup.c)
bin/peer: LDLIBS := -libverbs
bin/decisions: $(call objects,decisions.c $(wildcard $(root)/module/core/*.c))
bin/core_rate: $(call objects,core_rate.c $(wildcard $(root)/module/core/*.c))
bin/core_rate bin/decisions: LDLIBS := -lz -ldeflate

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
