# SPDX-License-Identifier: GPL-2.0

ccflags-y := -D'pr_fmt(fmt)=KBUILD_MODNAME ": " fmt'
# Headers in another folder are named from module/, as in "core/base.h".
ccflags-y += -I$(src)/module
# Before 5.18, the kernel is C89.
ccflags-y += -std=gnu11

# A vendor's RDMA stack, in place of the kernel's: see Documentation/kernels.md.
OFA_DIR ?= $(wildcard /usr/src/ofa_kernel/$(UTS_MACHINE)/$(KERNELRELEASE))
ifneq ($(OFA_DIR),)
$(foreach file,include/rdma/ib_verbs.h Module.symvers,$(if $(wildcard $(OFA_DIR)/$(file)),, \
	$(error OFA_DIR=$(OFA_DIR) is not a built RDMA stack: it has no $(file))))
# These come before the kernel's own headers. MLNX_OFED's rely on its compat-2.6.h.
NOSTDINC_FLAGS += -I$(OFA_DIR)/include -I$(OFA_DIR)/include/uapi
ccflags-y += $(addprefix -include ,$(wildcard $(OFA_DIR)/include/linux/compat-2.6.h))
KBUILD_EXTRA_SYMBOLS += $(OFA_DIR)/Module.symvers
endif

include $(src)/module/common/probe.mk

objects = $(patsubst $(src)/%.c,%.o,$(sort $(wildcard $(1:%=$(src)/module/%/*.c))))

ifdef RDMAFAULT_KUNIT
obj-m := rdmafault_kunit.o
rdmafault_kunit-y := $(call objects,core core/* tests)
else
obj-m := rdmafault.o
rdmafault-y := $(subst /./,/,$(call objects,core core/* common verbs wire .))
endif
