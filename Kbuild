# SPDX-License-Identifier: GPL-2.0

ccflags-y := -D'pr_fmt(fmt)=KBUILD_MODNAME ": " fmt'
# <trace/define_trace.h> includes module/trace.h again.
ccflags-y += -I$(src)

core := $(addprefix module/core/, action.o action_verbs.o action_wire.o addr.o cm.o forge.o \
	hold.o match.o meter.o names.o option.o packet.o pair.o port.o reach.o request.o \
	rule.o scan.o selector.o stream.o text.o trigger.o)

ifdef RDMAFAULT_KUNIT
obj-m := rdmafault_kunit.o
rdmafault_kunit-y := $(core) $(addprefix module/tests/, hold_test.o meter_test.o \
	packet_test.o port_test.o rtt_test.o rule_test.o stream_test.o test.o trigger_test.o)
else
obj-m := rdmafault.o
rdmafault-y := $(core) $(addprefix module/, admit.o capture.o command.o debugfs.o \
	debugfs_qps.o device.o event.o limit.o main.o netlink.o netlink_qps.o origin.o qp.o \
	qp_attr.o qp_state.o ruleset.o site.o totals.o)
rdmafault-y += $(addprefix module/verbs/, account.o async.o call.o control.o ops.o poll.o \
	post.o release.o srq.o wr.o)
rdmafault-y += $(addprefix module/wire/, act.o ends.o flow.o forward.o inject.o mates.o \
	netdevs.o queue.o reply.o tap.o)
endif
