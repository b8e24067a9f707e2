/* SPDX-License-Identifier: GPL-2.0 */
/*
 * These are the printed fields of a QP, in the order of its JSON keys and of its columns. To add
 * one, add a row. Every counter of core/counter_table.h is in the JSON without a row here.
 *
 *	QP_FIELD(key, JSON value, help, outputs, options...)
 *	QP_COLUMN(heading, outputs, options...)
 *
 * The key is also the name of the metric label. The value is an expression of @qp. The outputs
 * are those of enum qp_output besides QP_JSON, and the options set members of struct qp_field.
 *
 * This file has no include guard, because qp_fields.c expands it twice.
 */

QP_FIELD(id, json_new_known(qp->id, qp->id), "Identifies the QP; unlike a QPN, it is never reused",
	 QP_LABELS | QP_BREACH)
QP_FIELD(link, json_new_string(qp->link), "The RDMA device and port, or the netdev in line",
	 QP_LABELS | QP_BREACH | QP_TABLES | QP_LINK_LABELS | QP_PORT_LABELS, .heading = "LINK",
	 .text = link_text)
QP_FIELD(netdev, json_new_string(qp->in_line ? qp->link : NULL),
	 "The netdev on which the connection was seen in line", 0)
QP_FIELD(lqpn, json_new_known(qp->lqpn || !qp->in_line, qp->lqpn), "The local QP number",
	 QP_LABELS | QP_BREACH | QP_TABLES, .heading = ">LQPN", .text = qp_lqpn_text)
QP_FIELD(rqpn, json_new_known(qp->connected, qp->rqpn), "The remote QP number", QP_INFO_LABELS)
QP_FIELD(type, json_new_string(qp->type), "The QP type", QP_INFO_LABELS | QP_TABLES,
	 .heading = "TYPE", .text = type_text)
QP_FIELD(state, json_new_string(qp->in_line ? NULL : qp->state), "The QP state",
	 QP_INFO_LABELS | QP_TABLES, .heading = "STATE", .text = state_text)
QP_FIELD(closed, json_new_bool(qp->closed), "The QP has been destroyed", QP_INFO_LABELS)
QP_FIELD(failed, json_new_bool(qp->failed), "The QP is in error, and not by an orderly teardown", 0)
QP_FIELD(stalled_ns, json_new_known(qp->stall_measured, qp->stalled_ns),
	 "How long work has been outstanding with no progress", 0)
QP_FIELD(local, addr_json(&qp->local), "The local address", QP_INFO_LABELS)
QP_FIELD(peer, addr_json(&qp->peer), "The remote address; the column shows RQPN@ADDRESS",
	 QP_INFO_LABELS | QP_WIRE_TABLE, .heading = "PEER", .text = qp_peer_text)
QP_FIELD(pid, json_new_known(qp->pid, qp->pid), "The application's PID", QP_LABELS | QP_BREACH)
QP_FIELD(comm, json_new_string(qp->comm), "The application's name", QP_LABELS | QP_BREACH)
QP_FIELD(cgroup, json_new_string(qp->cgroup), "The application's cgroup", QP_INFO_LABELS)
QP_FIELD(owner, json_new_string(qp->owner), "The kernel ULP's module", QP_LABELS | QP_BREACH)
QP_FIELD(source, json_new_string(qp_source(qp)), "Where the counts come from: wire, driver or none",
	 QP_INFO_LABELS | QP_BREACH)
QP_FIELD(reason, json_new_string(qp->no_wire), "Why the QP's packets cannot be seen", 0)
QP_FIELD(scope, json_new_string(qp_scope(qp)),
	 "What the driver's counts cover: qp, group, port or device",
	 QP_INFO_LABELS | QP_BREACH | QP_PORT_LABELS)
QP_FIELD(other_scopes, other_scopes_json(qp), "The counts that have another scope", 0)
/* With this label, a QP that is zeroed starts new series, so no series ever decreases. */
QP_FIELD(resets, json_new_known(true, qp->resets), "Changes when the counters are zeroed",
	 QP_SERIES_LABELS)
QP_FIELD(attributes, attributes_json(qp), "The timers, retry counts and path MTU", 0)
QP_FIELD(profile, json_new_string(qp->nic ? qp->nic->name : NULL),
	 "The NIC profile that gives the QP its timers", 0)
QP_FIELD(rules, rule_ids_json(qp), "The IDs of the rules that are bound to the QP", 0)
QP_FIELD(rtt, rtt_json(&qp->rtt), "The time from a request to its ACK", QP_COUNTS,
	 .follows_counters = true)
QP_FIELD(driver, driver_json(qp), "The counters that only drivers have", QP_COUNTS)

QP_COLUMN(">TX", QP_WIRE_TABLE, .counter = RDMAFAULT_C_TX_PACKETS)
QP_COLUMN(">RX", QP_WIRE_TABLE, .counter = RDMAFAULT_C_RX_PACKETS)
QP_COLUMN(">FAULTS", QP_WIRE_TABLE, .counter = RDMAFAULT_C_INJECTED)
QP_COLUMN(NULL, QP_WIRE_TABLE, .counter = RDMAFAULT_C_RETRANSMITS)
QP_COLUMN(">RESENT", QP_WIRE_TABLE, .counter = RDMAFAULT_C_RETRANSMITTED_PACKETS)
QP_COLUMN(">LOST", QP_WIRE_TABLE, .counter = RDMAFAULT_C_RECOVERY_NS)
QP_COLUMN("SOURCE", QP_WIRE_TABLE, .text = source_text,
	  .help = "Where the counts come from: wire (the packets), driver, or none; 'group', 'port' and 'device' are the driver's counts for several QPs. A count such as port:12 has that scope instead")

QP_COLUMN(NULL, QP_VERBS_TABLE, .counter = RDMAFAULT_C_POSTS)
QP_COLUMN(">REFUSED", QP_VERBS_TABLE, .counter = RDMAFAULT_C_POST_ERRORS,
	  .help = "Posts that returned an error")
QP_COLUMN(">SUCCESS", QP_VERBS_TABLE, .counter = RDMAFAULT_C_COMPLETIONS,
	  .help = "Successful completions")
QP_COLUMN(">FLUSHED", QP_VERBS_TABLE, .counter = COUNTER_FLUSHED, .help = "Flushed completions")
QP_COLUMN(">FAILED", QP_VERBS_TABLE, .text = failed_text, .help = "Completions with other errors")
QP_FIELD(first_error, first_error_json(qp), "The first post or completion that failed, and when",
	 QP_VERBS_TABLE, .heading = "FIRST ERROR", .text = first_error_text)

QP_COLUMN("OWNER", QP_TABLES, .text = qp_owner_text,
	  .help = "APPLICATION:PID or [MODULE]; in line, the local address")
