/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM rdmafault

#if !defined(RF_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define RF_TRACE_H

#include <linux/tracepoint.h>
#include <rdma/ib_verbs.h>

/* The names are arrays and not __string(), so that BPF programs can compare and print them. */
#define RF_TRACE_WORD 24

TRACE_EVENT(rdmafault_fault,
	TP_PROTO(const struct rf_qp_info *qp, u32 rule, const char *action, const char *plane,
		 const char *opcode, s32 psn),
	TP_ARGS(qp, rule, action, plane, opcode, psn),
	TP_STRUCT__entry(
		__field(u64, id)
		__field(u32, lqpn)
		__field(u32, rule)
		__field(s32, psn)
		__array(char, link, IB_DEVICE_NAME_MAX)
		__array(char, action, RF_TRACE_WORD)
		__array(char, plane, RF_TRACE_WORD)
		__array(char, opcode, RF_TRACE_WORD)
	),
	TP_fast_assign(
		__entry->id = qp->id;
		__entry->lqpn = qp->lqpn;
		__entry->rule = rule;
		__entry->psn = psn;
		strscpy_pad(__entry->link, qp->link, IB_DEVICE_NAME_MAX);
		strscpy_pad(__entry->action, action, RF_TRACE_WORD);
		strscpy_pad(__entry->plane, plane, RF_TRACE_WORD);
		strscpy_pad(__entry->opcode, opcode, RF_TRACE_WORD);
	),
	TP_printk("link=%s lqpn=%u rule=%u action=%s plane=%s opcode=%s psn=%d", __entry->link,
		  __entry->lqpn, __entry->rule, __entry->action, __entry->plane, __entry->opcode,
		  __entry->psn)
);

TRACE_EVENT(rdmafault_retransmit,
	TP_PROTO(const struct rf_qp_info *qp, const char *cause, u32 psn, u64 stall_ns),
	TP_ARGS(qp, cause, psn, stall_ns),
	TP_STRUCT__entry(
		__field(u64, id)
		__field(u64, stall_ns)
		__field(u32, lqpn)
		__field(u32, psn)
		__array(char, link, IB_DEVICE_NAME_MAX)
		__array(char, cause, RF_TRACE_WORD)
	),
	TP_fast_assign(
		__entry->id = qp->id;
		__entry->stall_ns = stall_ns;
		__entry->lqpn = qp->lqpn;
		__entry->psn = psn;
		strscpy_pad(__entry->link, qp->link, IB_DEVICE_NAME_MAX);
		strscpy_pad(__entry->cause, cause, RF_TRACE_WORD);
	),
	TP_printk("link=%s lqpn=%u cause=%s psn=%u stall_ns=%llu", __entry->link, __entry->lqpn,
		  __entry->cause, __entry->psn, __entry->stall_ns)
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH common
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
