// SPDX-License-Identifier: GPL-2.0
/* This file checks each QP's path MTU against its interface, and against its peer's. */
#include "state.h"

struct interface {
	const struct port *port;
	const char *name;
	int mtu;
};

/* Return: whether @addr is on an interface of this host that is too small for @qp's packets. */
static bool is_too_small(const struct host_state *host, const struct qp_record *qp,
			 const struct rf_addr *addr, struct interface *found)
{
	int path_mtu = qp_attribute_code(qp, QP_PATH_MTU);

	for_each_port(port, host) {
		const struct gid *gid = port_find_gid(port, addr);

		if (gid && gid->mtu > 0 && gid->mtu < path_mtu + headers_len(&qp->local)) {
			*found = (struct interface){ port, gid->netdev, gid->mtu };
			return true;
		}
	}
	return false;
}

static void blame_both(struct host_state *host, struct end *end, struct finding *finding,
		       u64 effects)
{
	struct end *peer = end_of_peer(host, end);

	finding->fatal |= end_has_failed(host, end) || qp_is_stalled(&end->connection->qp);
	end_blame(end, finding, effects);
	if (peer)
		end_blame(peer, finding, effects);
}

static void explain_interface(struct host_state *host, struct end *end,
			      const struct interface *interface)
{
	const struct qp_record *qp = &end->connection->qp;
	int path_mtu = qp_attribute_code(qp, QP_PATH_MTU), fits = path_mtu;
	char *name = escaped(interface->name);
	struct finding *finding;

	finding = finding_of_subject(host->report, CAUSE_MTU_MISMATCH, "QP",
				     temp_format("%s with MTU %d, under path MTU %d", name,
						 interface->mtu, path_mtu));
	blame_both(host, end, finding, CAUSES_OF_STALL);
	if (finding->count == 1) {
		while (fits > RF_MTU_MIN && fits + headers_len(&qp->local) > interface->mtu)
			fits /= 2;
		finding_set_verdict(finding, "On %s, %s uses a path MTU of %d, but the interface %s has an MTU of only %d. Short messages get through, and full packets are dropped.",
				    temp_text(escaped(qp->link)),
				    process_text(qp->owner ?: qp->comm, qp->pid), path_mtu, name,
				    interface->mtu);
		finding_add_evidence(finding, "With its headers, a full packet has %d bytes.",
				     path_mtu + headers_len(&qp->local));
		finding_add_advice(finding, "Raise the MTU at both ends and on the switches, as with 'ip link set %s mtu %d'. Or use a path MTU of %d at both ends.",
				   name, path_mtu > USUAL_MTU ? 4200 : 1500, fits);
		finding_add_rule(finding, "set path_mtu 4096");
		finding_blame_host(finding, interface->port->link);
		claim_shared_counts(host, finding, port_find(host, qp->link) ?: interface->port);
	}
	free(name);
}

static void explain_ends(struct host_state *host, struct end *end, int ours, int theirs)
{
	const struct qp_record *qp = &end->connection->qp;
	struct finding *finding;

	finding = finding_of_subject(host->report, CAUSE_MTU_MISMATCH, "connection",
				     temp_format("path MTU %d on %s, and %d on %s", ours,
						 temp_text(escaped(qp->link)), theirs,
						 temp_text(escaped(end->peer->link))));
	blame_both(host, end, finding, CAUSES_OF_STALL | CAUSE_BIT(INVALID));
	if (finding->count > 1)
		return;
	finding_set_verdict(finding, "The two ends of a connection of %s disagree on the MTU: %s. A message of more than %d bytes cannot get through.",
			    process_text(qp->owner ?: qp->comm, qp->pid), finding->subject,
			    min(ours, theirs));
	finding_add_evidence(finding, "The first such pair is QP %u and QP %u. A receiver refuses packets that do not have the length of its own path MTU.",
			     qp->lqpn, qp->rqpn);
	finding_add_advice(finding, "Give both interfaces the same MTU, or have the application use the smaller active_mtu of the two ports ('ibv_devinfo') at both ends.");
	finding_add_rule(finding, "set path_mtu %d", LAB_PATH_MTU / 2);
}

/* A packet of the wrong length draws a NAK, or fails the QP at once. It is never just lost. */
static bool has_length_error(const struct host_state *host, const struct end *end)
{
	const struct qp_record *qp = &end->connection->qp;
	int status = qp_error_status(qp);

	return connection_finding(end->connection, CAUSE_BIT(INVALID)) ||
	       (end_has_failed(host, end) && !end->connection->retries_exhausted &&
		!connection_finding(end->connection, CAUSE_BIT(ACCESS) | CAUSE_BIT(OPERATION)) &&
		(!qp->error || status == WC_LOC_LEN_ERR || status == WC_BAD_RESP_ERR ||
		 status == WC_REM_INV_REQ_ERR));
}

void mtus_explain(struct host_state *host)
{
	struct interface interface;
	const struct end *at_risk = NULL;

	for_each_end(end, host) {
		const struct qp_record *qp = &end->connection->qp;
		int ours = qp_attribute_code(qp, QP_PATH_MTU);
		int theirs = end->peer ? qp_attribute_code(end->peer, QP_PATH_MTU) : NO_CODE;
		bool differ = theirs != NO_CODE && theirs != ours, too_small;

		if (ours == NO_CODE || end->cause)
			continue;
		too_small = is_too_small(host, qp, &qp->local, &interface) ||
			    is_too_small(host, qp, &qp->peer, &interface);
		if (too_small && end_is_stuck(host, end))
			explain_interface(host, end, &interface);
		else if (differ && has_length_error(host, end))
			explain_ends(host, end, ours, theirs);
		else if (too_small || differ)
			at_risk = at_risk ?: end;
	}
	if (at_risk && !at_risk->cause)
		lines_add(&host->report->notes, "The path MTU of %s is %d, which does not match its peer's or does not fit an interface. The QP will fail on a long message.",
			  connection_name(at_risk->connection),
			  qp_attribute_code(&at_risk->connection->qp, QP_PATH_MTU));
}
