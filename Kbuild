# SPDX-License-Identifier: GPL-2.0

ccflags-y := -D'pr_fmt(fmt)=KBUILD_MODNAME ": " fmt'
# <trace/define_trace.h> includes module/trace.h again.
ccflags-y += -I$(src)

# A vendor's RDMA stack, in place of the kernel's: see Documentation/install.md.
OFA_DIR ?= $(wildcard /usr/src/ofa_kernel/$(UTS_MACHINE)/$(KERNELRELEASE))
ifneq ($(OFA_DIR),)
$(foreach file,include/rdma/ib_verbs.h Module.symvers,$(if $(wildcard $(OFA_DIR)/$(file)),, \
	$(error OFA_DIR=$(OFA_DIR) is not a built RDMA stack: it has no $(file))))
# These come before the kernel's own headers. MLNX_OFED's rely on its compat-2.6.h.
NOSTDINC_FLAGS += -I$(OFA_DIR)/include -I$(OFA_DIR)/include/uapi
ccflags-y += $(addprefix -include ,$(wildcard $(OFA_DIR)/include/linux/compat-2.6.h))
KBUILD_EXTRA_SYMBOLS += $(OFA_DIR)/Module.symvers
endif

# For compat.h: a vendor's verbs are newer than the kernel's version says.
ccflags-y += $(addprefix -DRF_VERBS_HAVE_,$(sort $(shell grep -ow -e ib_dmah -e create_user_cq \
	$(or $(OFA_DIR),$(srctree))/include/rdma/ib_verbs.h)))

core := $(addprefix module/core/, action.o action_verbs.o action_wire.o addr.o cm.o forge.o \
	guard.o hold.o match.o meter.o names.o option.o packet.o pair.o port.o progress.o \
	reach.o request.o rule.o scan.o selector.o stream.o text.o trigger.o)

ifdef RDMAFAULT_KUNIT
obj-m := rdmafault_kunit.o
rdmafault_kunit-y := $(core) $(addprefix module/tests/, guard_test.o hold_test.o \
	meter_test.o packet_test.o port_test.o progress_test.o rtt_test.o rule_test.o \
	stream_test.o test.o trigger_test.o)
else
obj-m := rdmafault.o
rdmafault-y := $(core) $(addprefix module/, admit.o adoption.o capture.o command.o debugfs.o \
	debugfs_qps.o device.o event.o limit.o main.o netlink.o netlink_qps.o origin.o process.o \
	qp.o qp_attr.o qp_state.o ruleset.o site.o totals.o tracker.o)
rdmafault-y += $(addprefix module/verbs/, account.o async.o call.o control.o ops.o poll.o \
	post.o release.o srq.o wr.o)
rdmafault-y += $(addprefix module/wire/, act.o ends.o flow.o forward.o guard.o inject.o \
	mates.o netdevs.o progress.o queue.o reply.o tap.o)
endif
