# SPDX-License-Identifier: GPL-2.0
# This is the kselftest collection: see Documentation/testing.md.
#
#	make KSRC=/usr/src/linux run_tests
#	make KSRC=/usr/src/linux install INSTALL_PATH=/opt/kselftest

KDIR ?= /lib/modules/$(shell uname -r)/build
KSRC ?= $(firstword $(wildcard $(KDIR)/source) $(KDIR))
RDMAFAULT_KO ?= $(wildcard ../rdmafault.ko)

kselftest := $(KSRC)/tools/testing/selftests
ifeq ($(wildcard $(kselftest)/lib.mk),)
$(error $(kselftest)/lib.mk does not exist. Set KSRC to a kernel source tree; \
	on Debian 12, "userspace/lab/kernel.sh source" downloads one and prints its path)
endif

TEST_PROGS := controller.sh counters.sh library.sh rules.sh scenario.sh ulp.sh verbs.sh wire.sh
TEST_PROGS_EXTENDED := kselftest.sh

# As in the kernel's top-level install, INSTALL_PATH gets the runner and a directory for us.
COLLECTION := rdmafault
ifdef INSTALL_PATH
runner_path := $(abspath $(INSTALL_PATH))
override INSTALL_PATH := $(runner_path)/$(COLLECTION)
endif

include $(kselftest)/lib.mk

.PHONY: test_programs helper_modules install_tree install_runner clean_tree

all: test_programs helper_modules

test_programs:
	$(MAKE) -C .. test-programs

helper_modules:
ifneq ($(wildcard $(KDIR)/Makefile),)
	$(MAKE) -C $(KDIR) M=$(CURDIR)/modules modules
else
	@echo "There are no kernel headers in $(KDIR), so the helper modules are not built."
endif

# The runner reads "settings" only for a directory inside the kernel's tree.
run_tests: export kselftest_override_timeout ?= $(shell sed -n 's/^timeout=//p' settings)

# The tests find these files by their paths in the source tree.
tree := selftests/lib/*.py selftests/guest/*.py selftests/programs/bin \
	selftests/programs/stranger.py selftests/captures/rnr.pcap \
	userspace/rdmafault userspace/rdmafault-probe userspace/librdmafault.so \
	userspace/lab/common.sh \
	userspace/lab/topology.sh examples/recovery.bt Documentation/*.md

ifdef INSTALL_PATH
install: install_tree install_runner
endif

install_tree: all
	mkdir -p $(INSTALL_PATH)
	cd .. && rsync -aR --ignore-missing-args $(tree) selftests/modules/*.ko $(INSTALL_PATH)/
	$(if $(RDMAFAULT_KO),install -m 644 $(RDMAFAULT_KO) $(INSTALL_PATH)/rdmafault.ko)

# The list may already name the tests of other collections, which stay.
install_runner: list := $(runner_path)/kselftest-list.txt
install_runner:
	install -D -t $(runner_path) $(kselftest)/run_kselftest.sh
	install -D -t $(runner_path)/kselftest $(kselftest)/kselftest/*
	touch $(list)
	sed -i '/^$(COLLECTION):/d' $(list)
	printf '$(COLLECTION):%s\n' $(TEST_PROGS) >> $(list)

clean: clean_tree

clean_tree:
	$(MAKE) -C programs clean
	$(if $(wildcard $(KDIR)/Makefile),$(MAKE) -C $(KDIR) M=$(CURDIR)/modules clean)
