// SPDX-License-Identifier: GPL-2.0
/*
 * Every trial. Each action of core/rule/action_table.h needs a row for each plane on which it acts,
 * if only one that says why it is not tried. A timer that a row leaves out is that of default_plan.
 */
#include <infiniband/verbs.h>

#include "check.h"
#include "model/rule.h"

#define DEVICE BIT(PLANE_DEVICE)
#define LIBRARY BIT(PLANE_LIBRARY)
#define MODULE BIT(PLANE_MODULE)
#define WIRE BIT(PLANE_WIRE)
#define VERBS (LIBRARY | MODULE)

#define WC(status) BIT(IBV_WC_##status)
#define OK WC(SUCCESS)
#define FLUSH WC(WR_FLUSH_ERR)
#define ANY_ERROR (U32_MAX & ~(OK | NO_COMPLETION))
#define EVENT(name) .plan.awaited_events = BIT(IBV_EVENT_##name)

/* The SEND fails, and nothing arrives. */
#define SEND_FAILS(statuses) .completions = { statuses, FLUSH, FLUSH, FLUSH }, .loses_data = true
/* The QP fails while it has no send outstanding. */
#define IDLE_QP_FAILS .plan.traffic = TRAFFIC_NONE, .plan.awaits_flush = true, \
	.completions[REQ_RECV] = FLUSH
#define FAIL(name) .rule = "fail " name " errno EBUSY", .plan.verb = name, \
	.plan.traffic = TRAFFIC_NONE, .verb_error = EBUSY

/* Applications usually ask for 14, which is 67 ms. rxe would take retry_cnt 7 to mean for ever. */
#define USUAL_TIMEOUT .plan.timeout = 14
#define TIMEOUTS_NS(count, timeout) ((count) * (4096ULL << (timeout)))
#define HOLD_NS (500 * NSEC_PER_MSEC)
#define DISCARDED USUAL_TIMEOUT, .plan.retry_cnt = 2, SEND_FAILS(WC(RETRY_EXC_ERR))

#define ONLY_ULPS "the module does this only to kernel ULPs, and check has no kernel QP of its own"
#define ONLY_MODULE "only the module has this action"
#define WHOLE_LINK "the module would do this to every user of the link"
#define NO_WITNESS "no completion, and no counter of rxe, shows a congestion signal"

const struct trial trials[] = {
	{ DEVICE | LIBRARY | WIRE, .name = "no fault", .is_control = true },
	{ DEVICE, .name = "silent peer", .needs_ib_transport = true, USUAL_TIMEOUT,
	  .plan.far_is_silent = true, SEND_FAILS(WC(RETRY_EXC_ERR)), .is_baseline = true,
	  .figure = FIGURE_RETRANSMITS },

	{ LIBRARY, "drop times 1", .plan.timeout = 17, .awaits = AWAITS_RETRANSMISSION },
	{ LIBRARY, "drop", USUAL_TIMEOUT, SEND_FAILS(WC(RETRY_EXC_ERR)), .fails_first = true,
	  .awaits = AWAITS_FAILURE },
	{ WIRE, "drop times 1", .figure = FIGURE_RETRANSMITS },
	{ WIRE, "drop", DISCARDED, .figure = FIGURE_RETRIES_EXCEEDED },
	{ LIBRARY | WIRE, "delay 500ms times 1", .at_least_ns = HOLD_NS },
	{ LIBRARY, "rnr hold 500ms", .plan.traffic = TRAFFIC_IN, .completions[REQ_RECV] = OK,
	  .at_least_ns = HOLD_NS, .figure = FIGURE_OUT_OF_BUFFER },
	{ WIRE, "dir tx rnr", .plan.rnr_retry = 1, SEND_FAILS(WC(RNR_RETRY_EXC_ERR)),
	  .figure = FIGURE_RNR_RETRIES_EXCEEDED },
	{ VERBS, "corrupt psn by 100", USUAL_TIMEOUT, .plan.arms_before_connect = true,
	  SEND_FAILS(ANY_ERROR & ~FLUSH) },
	{ WIRE, "corrupt psn by 100 times 1", .figure = FIGURE_RETRANSMITS },
	{ WIRE, "corrupt icrc", DISCARDED },
	{ WIRE, "corrupt payload", DISCARDED },
	{ WIRE, "corrupt udp_csum", DISCARDED },
	{ WIRE, "corrupt ip_csum", DISCARDED, .needs_ipv4 = true },
	{ WIRE, "corrupt ethertype", DISCARDED },
	{ WIRE, "corrupt qpn", DISCARDED },
	{ WIRE, "corrupt pkey", DISCARDED },
	{ LIBRARY, "opcode read corrupt rkey", .loses_data = true,
	  .completions = { OK, OK, WC(REM_ACCESS_ERR), FLUSH } },
	/*
	 * rxe may flush the request that it has failed. siw flushes nothing after this error, and
	 * hns may not flush the rest of a chain that the library posts in parts. So none follows.
	 */
	{ LIBRARY, "opcode send corrupt lkey", .plan.traffic = TRAFFIC_SEND, .loses_data = true,
	  .completions[REQ_SEND] = WC(LOC_PROT_ERR) | WC(LOC_QP_OP_ERR) | FLUSH,
	  .completions[REQ_RECV] = FLUSH | NO_COMPLETION },
	{ WIRE, "ghost 500ms times 1", .figure = FIGURE_RETRANSMITS },
	{ WIRE, "reorder 1 within 1s times 1", .figure = FIGURE_RETRANSMITS },
	{ WIRE, "dir rx opcode send duplicate", .plan.traffic = TRAFFIC_IN,
	  .completions[REQ_RECV] = OK, .figure = FIGURE_DUPLICATES },
	{ WIRE, "dir tx nak access", SEND_FAILS(WC(REM_ACCESS_ERR)) },
	{ WIRE, "ecn", .why_not = NO_WITNESS },
	{ WIRE, "cnp", .why_not = NO_WITNESS },
	{ WIRE, "pause 500ms", .at_least_ns = HOLD_NS },
	/* The SEND and the WRITE are more than 5000 bits, with their headers. */
	{ WIRE, "rate 10kbit buffer 4kb", .at_least_ns = HOLD_NS },

	{ VERBS, FAIL("alloc_pd") },
	{ VERBS, FAIL("reg_mr") },
	{ VERBS, FAIL("create_cq") },
	{ VERBS, FAIL("create_srq") },
	{ VERBS, FAIL("create_qp") },
	{ VERBS, FAIL("modify_qp") },
	{ LIBRARY, FAIL("post_send") },
	{ LIBRARY, FAIL("post_recv") },
	{ LIBRARY, "opcode write status REM_OP_ERR", .fails_first = true, .loses_data = true,
	  .completions = { OK, WC(REM_OP_ERR), FLUSH, FLUSH } },
	{ LIBRARY, "dir rx status LOC_LEN_ERR", .plan.traffic = TRAFFIC_IN,
	  .completions[REQ_RECV] = WC(LOC_LEN_ERR) },
	{ VERBS, "qp_error", IDLE_QP_FAILS },
	{ LIBRARY, "opcode send qp_error", SEND_FAILS(FLUSH) },
	{ VERBS, "event QP_FATAL", IDLE_QP_FAILS, EVENT(QP_FATAL) },
	{ LIBRARY, "event GID_CHANGE", .plan.traffic = TRAFFIC_NONE, EVENT(GID_CHANGE) },
	{ LIBRARY, "down", .plan.traffic = TRAFFIC_NONE, EVENT(PORT_ERR), .port_is_down = true },
	{ LIBRARY, "down for 1m", .needs_ib_transport = true, USUAL_TIMEOUT, EVENT(PORT_ERR),
	  .port_is_down = true, SEND_FAILS(WC(RETRY_EXC_ERR)), .awaits = AWAITS_FAILURE },
	{ LIBRARY, "fatal", IDLE_QP_FAILS, EVENT(DEVICE_FATAL), .plan.verb = "alloc_pd",
	  .verb_error = ENOLINK },
	/* Some drivers answer no query of these attributes, so each is judged by its effect. */
	{ VERBS, "set rnr_retry 1", .plan.arms_before_connect = true,
	  .plan.far_has_no_receive = true, SEND_FAILS(WC(RNR_RETRY_EXC_ERR)),
	  .figure = FIGURE_RNR_RETRIES_EXCEEDED },
	/* ConnectX treats every timeout up to 16 alike, and makes its first retries early. */
	{ VERBS, "set timeout 17", USUAL_TIMEOUT, .plan.arms_before_connect = true,
	  .plan.far_is_silent = true, SEND_FAILS(WC(RETRY_EXC_ERR)),
	  .at_least_ns = TIMEOUTS_NS(5, 17), .outlasts_baseline = true },

	{ MODULE, "drop", .why_not = ONLY_ULPS },
	{ MODULE, "delay 500ms", .why_not = ONLY_ULPS },
	{ MODULE, "rnr", .why_not = ONLY_ULPS },
	{ MODULE, "corrupt rkey", .why_not = ONLY_ULPS },
	{ MODULE, "corrupt lkey", .why_not = ONLY_ULPS },
	{ MODULE, "fail post_send", .why_not = ONLY_ULPS },
	{ MODULE, "status REM_OP_ERR", .why_not = ONLY_ULPS },
	{ MODULE, "reject", .why_not = ONLY_ULPS },
	{ MODULE, "stall create_qp 500ms", .why_not = "check does not time its control verbs" },
	{ LIBRARY, "reject", .why_not = ONLY_MODULE },
	{ LIBRARY, "stall create_qp 500ms", .why_not = ONLY_MODULE },
	{ MODULE, "event GID_CHANGE", .why_not = WHOLE_LINK },
	{ MODULE | WIRE, "down", .why_not = WHOLE_LINK },
	{ MODULE, "fatal", .why_not = WHOLE_LINK },
	{}
};

const char *const plane_names[PLANES] = { "device", "library", "module", "wire" };

/* Return: the next trial of the plane, or the row that ends the table. */
const struct trial *trial_from(const struct trial *first, enum plane plane)
{
	while (first->planes && !(first->planes & BIT(plane)))
		first++;
	return first;
}

const char *trial_name(const struct trial *trial)
{
	return trial->rule ?: trial->name;
}

/* Return: why the trial cannot run on this kind of link, or NULL. */
const char *trial_why_not(const struct trial *trial, enum plane plane, const struct place *near)
{
	const struct rf_qp_info qp = {
		.transport = near->link->transport, .type = RDMAFAULT_QPT_RC, .user = true,
		.preloaded = plane == PLANE_LIBRARY,
		.no_wire = plane == PLANE_WIRE ? NULL : "it acts on packets",
	};
	enum rdmafault_plane unused;
	struct rf_rule rule;

	if (trial->why_not)
		return trial->why_not;
	if (trial->needs_ib_transport && qp.transport == RDMAFAULT_TRANSPORT_IWARP)
		return "iWARP runs over TCP, and has no ACK timeout";
	if (trial->needs_ipv4 && !rf_addr_is_v4(&near->gid->addr))
		return "the connection does not use IPv4";
	if (!trial->rule)
		return NULL;
	rule_parse(&rule, trial->rule);
	return rf_rule_reach(&rule, &qp, &unused);
}
