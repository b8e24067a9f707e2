# SPDX-License-Identifier: GPL-2.0

KDIR ?= /lib/modules/$(shell uname -r)/build
KERNEL ?= 6.12
PACKAGES := userspace/lab/packages.sh
PYTHON := /usr/bin/python3 -B
JOBS ?= -j$(shell nproc)
MAKEFLAGS += --no-print-directory

.PHONY: all module tools test-programs unit-program clean
.PHONY: lab demo unit lint check test test-full suites bench

all: module tools

module:
	@test -d '$(KDIR)' || { echo "There are no kernel headers in $(KDIR)." \
		"Install linux-headers-$$(uname -r), give KDIR, or use 'make lab', which needs none."; \
		exit 1; } >&2
	$(MAKE) -C '$(KDIR)' M='$(CURDIR)' modules
	@packaging/check-stack.sh rdmafault.ko

tools:
	$(MAKE) -C userspace

test-programs: tools
	$(MAKE) -C selftests/programs

unit-program:
	$(MAKE) -C selftests/unit

unit:
	@$(MAKE) -s $(JOBS) unit-program
	@selftests/unit/.build/unit '$(ONLY)'

lab:
	@$(PACKAGES) build lab $(filter backports debug,$(KERNEL))
	@$(MAKE) -s tools
	@userspace/rdmafault lab --kernel '$(KERNEL)'

demo:
	@$(PACKAGES) demo $(filter backports debug,$(KERNEL))
	@$(MAKE) -s tools
	@userspace/rdmafault lab --kernel '$(KERNEL)' --timeout 10m -- \
		$(PYTHON) userspace/lab/demo.py < /dev/null

CHOICE = $(if $(ONLY),--only '$(ONLY)') $(if $(SUITES),--suites '$(SUITES)') \
	$(if $(KERNELS),--kernels $(KERNELS))

check test test-full lint:
	@$(PACKAGES) $(if $(filter test-full,$@),full,test)
	@$(MAKE) -s $(JOBS) test-programs $(if $(filter check test,$@),unit-program)
	@$(PYTHON) selftests/run.py $@ $(CHOICE)

suites:
	@$(PYTHON) selftests/run.py test-full --list $(CHOICE)

bench:
	@$(PACKAGES) full
	@$(MAKE) -s test-programs
	@cd selftests && $(PYTHON) -m bench $(if $(ONLY),'$(ONLY)')

include packaging/install.mk

clean:
	$(MAKE) -C userspace clean
	$(MAKE) -C selftests/programs clean
	$(MAKE) -C selftests/unit clean
	rm -rf selftests/__pycache__ selftests/*/__pycache__
	find module -name '*.o' -delete -o -name '.*.cmd' -delete
	rm -f rdmafault.ko rdmafault*.o rdmafault.mod rdmafault.mod.c .*.cmd .*.o Module.symvers modules.order
