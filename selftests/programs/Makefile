# SPDX-License-Identifier: GPL-2.0

include ../../userspace/build.mk

all: $(addprefix bin/,consumer core_rate decisions disguise.so peer traffic traffic-dlvsym)

bin/consumer: $(call objects,$(wildcard consumer*.c))
bin/consumer: LDLIBS := -libverbs -lrdmacm -pthread

bin/decisions: $(call objects,decisions.c $(core))
bin/core_rate: $(call objects,core_rate.c $(core))
bin/core_rate bin/decisions: LDLIBS := -lz -ldeflate

bin/disguise.so: .build/disguise.o
bin/disguise.so: LDLIBS := -shared
.build/disguise.o: override CFLAGS += -fPIC

bin/peer: $(call objects,peer.c traffic_setup.c)
bin/traffic: $(call objects,traffic.c traffic_setup.c)
bin/peer bin/traffic: LDLIBS := -libverbs

bin/traffic-dlvsym: $(call objects,traffic.c traffic_setup.c dlverbs.c)

all: bin/collective bin/observer.so

bin/collective: $(call objects,collective.c traffic_setup.c)
bin/collective: LDLIBS := -libverbs -pthread

bin/observer.so: .build/observer.o
bin/observer.so: LDLIBS := -shared -libverbs
.build/observer.o: override CFLAGS += -fPIC

bin/%:
	@mkdir -p $(@D)
	$(LINK.c) -o $@ $^ $(LDLIBS)

clean:
	rm -rf bin .build
