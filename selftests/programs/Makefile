# SPDX-License-Identifier: GPL-2.0

include ../../userspace/build.mk

# Before glibc 2.34, these are libraries of their own.
libc_parts := -pthread -ldl

all: $(addprefix bin/,consumer decisions disguise.so peer traffic traffic-dlvsym)

bin/consumer: $(call objects,$(wildcard consumer*.c))
bin/consumer: LDLIBS := -libverbs -lrdmacm -pthread

bin/decisions: $(call objects,decisions.c $(core))
bin/decisions: LDLIBS := -lz -ldeflate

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

# The stand-in for mlx5 is the same with its direct verbs. lib/standins.py names the other copies.
all: bin/standin.so bin/libmlx5.so.1

standin := $(call objects,$(filter-out %_mlx5.c,$(wildcard standin_*.c)))
bin/standin.so: $(standin) standin.map
bin/libmlx5.so.1: $(standin) .build/standin_mlx5.o standin.map standin_mlx5.map
bin/libmlx5.so.1: override LDFLAGS += -Wl,-soname,libmlx5.so.1
.build/standin_%.o: override CFLAGS += -fPIC -fvisibility=hidden

bin/standin.so bin/libmlx5.so.1:
	@mkdir -p $(@D)
	$(LINK.c) -shared -o $@ $(filter %.o,$^) -libverbs $(libc_parts) \
		$(foreach map,$(filter %.map,$^),-Xlinker --version-script=$(map))

# post_rate needs no device: null_verbs.so, beside it, takes the place of libibverbs.
all: bin/post_rate

bin/post_rate: .build/post_rate.o bin/null_verbs.so
bin/post_rate: private LDLIBS := -Wl,-rpath,'$$ORIGIN'

bin/null_verbs.so: .build/null_verbs.o null_verbs.map
	@mkdir -p $(@D)
	$(LINK.c) -shared -o $@ $< -Wl,-soname,$(@F),--version-script=null_verbs.map
.build/null_verbs.o: override CFLAGS += -fPIC

bin/%:
	@mkdir -p $(@D)
	$(LINK.c) -o $@ $^ $(LDLIBS) $(libc_parts)

clean:
	rm -rf bin .build
