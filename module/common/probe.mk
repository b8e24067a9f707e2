# SPDX-License-Identifier: GPL-2.0
# Distributions and vendors backport freely, so a kernel's version says nothing of its headers.
# These probes look in the headers, and compat.h draws the consequences.

kernel_headers := $(srctree)/include
rdma_headers := $(or $(OFA_DIR),$(srctree))/include

# $(call rf_probe,NAME,PATTERN,HEADER) defines RF_HAVE_NAME if the Perl pattern is in the header.
rf_probe = $(shell grep -qszP '$2' $3 && echo -DRF_HAVE_$1)
rf_probe_kernel = $(call rf_probe,$1,$2,$(kernel_headers)/$3)
rf_probe_rdma = $(call rf_probe,$1,$2,$(rdma_headers)/$3)

# The comments give the first mainline release that has each.
rf_probes := $(call rf_probe_rdma,CREATE_USER_AH,\*create_user_ah\b,rdma/ib_verbs.h)		# 5.11
rf_probes += $(call rf_probe_rdma,NO_TRACK,\bno_track\b,rdma/restrack.h)			# 5.11
rf_probes += $(call rf_probe_kernel,FTRACE_REGS,struct ftrace_regs\b,linux/ftrace.h)		# 5.11
rf_probes += $(call rf_probe_rdma,DMABUF,\*reg_user_mr_dmabuf\b,rdma/ib_verbs.h)		# 5.12
rf_probes += $(call rf_probe_kernel,GROUP_FLAGS,genl_multicast_group \{[^}]*flags,net/genetlink.h) # 5.12
rf_probes += $(call rf_probe_rdma,CORE_ALLOCATES_QP,SIZE.ib_qp\b,rdma/ib_verbs.h)		# 5.15
rf_probes += $(call rf_probe_rdma,ATOMIC_WRITE,\bIB_WR_ATOMIC_WRITE\b,rdma/ib_verbs.h)		# 6.2
rf_probes += $(call rf_probe_kernel,GENL_INFO_DUMP,\bgenl_info_dump\b,net/genetlink.h)		# 6.6
rf_probes += $(call rf_probe_kernel,HRTIMER_SETUP,void hrtimer_setup\b,linux/hrtimer.h)		# 6.13
rf_probes += $(call rf_probe_kernel,DFL_WQ,\*system_dfl_wq;,linux/workqueue.h)			# 6.17
rf_probes += $(call rf_probe_rdma,DMAH,\*reg_user_mr\b[^;]*ib_dmah,rdma/ib_verbs.h)		# 6.17
rf_probes += $(call rf_probe_rdma,DMABUF_DMAH,\*reg_user_mr_dmabuf\b[^;]*ib_dmah,rdma/ib_verbs.h) # 6.17
rf_probes += $(call rf_probe_rdma,USER_CQ,\*create_user_cq\b,rdma/ib_verbs.h)			# by 7.3

ccflags-y += $(rf_probes)
