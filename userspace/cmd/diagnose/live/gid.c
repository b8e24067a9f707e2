// SPDX-License-Identifier: GPL-2.0
/* This file checks the GID that each RoCE QP uses against its peer's. */
#include "state.h"
#include "util/errno_name.h"

/* Return: NULL if it is not known, or the port is not RoCE. */
static const struct gid *gid_of(const struct host_state *host, const struct qp_record *qp)
{
	const struct port *port = qp && qp->gid_index_known ? port_find(host, qp->link) : NULL;

	if (!port || !port->ethernet)
		return NULL;
	for_each_gid(gid, port)
		if (gid->index == qp->gid_index &&
		    rf_addr_equal(&gid->addr, qp->refused.time ? &qp->refused.local : &qp->local))
			return gid;
	return NULL;
}

/* Return: a RoCEv2 GID of the same kind as @addr, or NULL. */
static const struct gid *gid_like(const struct port *port, const struct rf_addr *addr)
{
	for_each_gid(gid, port)
		if (gid->present && !gid->roce_v1 && addr_family(&gid->addr) == addr_family(addr))
			return gid;
	return NULL;
}

/* Return: whether anything ever came from the peer, as far as that can be seen. */
static bool was_answered(const struct host_state *host, const struct end *end)
{
	const struct qp_record *qp = qps_find(host->qps, end->id);

	return (!qp->from_driver && qp->counters.value[RDMAFAULT_C_RX_PACKETS]) ||
	       qp->counters.value[RDMAFAULT_C_COMPLETIONS] || qp->rtt.sum;
}

/* A link-local address and a global one can reach each other on one link. Return: NULL if so. */
static const char *address_mismatch(const struct gid *gid, const struct rf_addr *peer)
{
	if (rf_addr_is_v4(&gid->addr) != rf_addr_is_v4(peer))
		return temp_format("but its peer uses the %s address %s. The two cannot reach each other",
				   family_text(peer), addr_text(peer));
	if (addr_is_link_local(peer) || netdev_reaches(gid->netdev, peer) ||
	    !(gid->roce_v1 || addr_is_link_local(&gid->addr)))
		return NULL;
	return temp_format("but its peer %s is in another subnet. A %s GID cannot cross a router",
			   addr_text(peer), gid->roce_v1 ? "RoCEv1" : "link-local");
}

/* @peers is the peer's GID, if it is known. Return: NULL if the types may be the same. */
static const char *type_mismatch(const struct gid *gid, const struct rf_addr *peer,
				 const struct gid *peers)
{
	if (peers && peers->roce_v1 != gid->roce_v1)
		return temp_format("but its peer %s uses RoCEv%d. The two cannot reach each other",
				   addr_text(peer), peers->roce_v1 ? 1 : 2);
	if (peers || !gid->roce_v1 || addr_is_link_local(peer))
		return NULL;
	return temp_format("and its peer %s never answered. That is what happens if the peer uses RoCEv2, as most hosts do",
			   addr_text(peer));
}

static struct finding *add_mismatch(struct host_state *host, const struct qp_record *qp,
				    const struct gid *gid, const struct rf_addr *peer,
				    const char *why)
{
	const struct port *port = port_find(host, qp->link);
	const struct gid *better = gid_like(port, addr_is_link_local(peer) ? &gid->addr : peer);
	struct finding *finding;

	finding = finding_of_subject(host->report, CAUSE_GID_MISMATCH, "QP",
				     temp_format("%s, GID index %u", port->name, gid->index));
	if (finding->count > 1)
		return finding;
	finding->fatal = true;
	finding_set_verdict(finding, "On %s, %s uses GID index %u (RoCEv%d, %s %s), %s.",
			    port->name, process_text(qp->owner ?: qp->comm, qp->pid), gid->index,
			    gid->roce_v1 ? 1 : 2, family_text(&gid->addr), addr_text(&gid->addr),
			    why);
	if (qp->refused.time)
		finding_add_evidence(finding, "The move to RTR failed with %s at %s.",
				     errno_name(qp->refused.err), clock_text(qp->refused.time));
	else
		finding_add_evidence(finding, "Nothing was seen to come back from the peer.");
	if (better && better != gid)
		finding_add_advice(finding, "Use GID index %u (RoCEv2, %s) on %s.", better->index,
				   addr_text(&better->addr), port->name);
	finding_add_advice(finding, "Run 'ibv_devinfo -v | grep GID' on both hosts, and choose RoCEv2 GIDs of one address family: with -x in perftest, NCCL_IB_GID_INDEX or UCX_IB_GID_INDEX. The index may differ between hosts.");
	claim_shared_counts(host, finding, port);
	return finding;
}

static void check_end(struct host_state *host, struct end *end)
{
	const struct qp_record *qp = &end->connection->qp;
	const struct gid *gid = gid_of(host, qp);
	struct end *peer = end_of_peer(host, end);
	struct finding *finding;
	const char *why;

	if (!gid || end->cause || !end_is_stuck(host, end) || was_answered(host, end))
		return;
	why = address_mismatch(gid, &qp->peer) ?:
	      type_mismatch(gid, &qp->peer, gid_of(host, end->peer));
	if (!why)
		return;
	finding = add_mismatch(host, qp, gid, &qp->peer, why);
	end_blame(end, finding, CAUSES_OF_STALL);
	if (peer)
		end_blame(peer, finding, CAUSES_OF_STALL);
}

/* In the move to RTR, the kernel looks up the route to the peer and the next hop's MAC address. */
static void explain_refusal(struct host_state *host, const struct qp_record *qp)
{
	const struct gid *gid = gid_of(host, qp);
	const char *why = gid ? address_mismatch(gid, &qp->refused.peer) : NULL;
	u32 err = qp->refused.err;
	struct finding *finding;

	if (why) {
		add_mismatch(host, qp, gid, &qp->refused.peer, why);
		return;
	}
	finding = finding_of_subject(host->report, CAUSE_VERB_FAILED, "failed call",
				     temp_format("modify_qp to RTR on %s, %s",
						 temp_text(escaped(qp->link)), errno_name(err)));
	if (finding->count > 1)
		return;
	finding->fatal = true;
	finding_set_verdict(finding, "On %s, %s could not modify a QP to RTR (%s): %s.",
			    temp_text(escaped(qp->link)), process_text(qp->comm, qp->pid),
			    errno_name(err),
			    err == ETIMEDOUT || err == ENETUNREACH || err == EHOSTUNREACH ?
			    temp_format("the peer %s cannot be reached from %s",
					addr_text(&qp->refused.peer),
					addr_text(&qp->refused.local)) :
			    "the GID index or another attribute is wrong, or the device refused");
	finding_add_evidence(finding, "The first call failed at %s.", clock_text(qp->refused.time));
	finding_add_advice(finding, "Try the path with 'ping -I %s %s', and compare the GID index with 'ibv_devinfo -v | grep GID'.",
			   addr_text(&qp->refused.local), addr_text(&qp->refused.peer));
	finding_add_verb_rule(finding, "modify_qp state rtr", err);
}

static bool was_never_connected(const struct host_state *host, const struct qp_record *qp)
{
	return qp->pid && qp->closed && qp->reliable && !strcmp(qp->state, "INIT") &&
	       !qp->refused.time && !process_had_failure(host, qp->pid) &&
	       host->boot_time + qp->progress[RDMAFAULT_P_ENDED] > host->report->start;
}

/*
 * The RDMA core refuses the move to RTR by itself if it cannot find the peer's MAC address, so the
 * module sees only a QP that never left INIT. A server whose client never came leaves the same.
 */
static void note_unconnected(struct host_state *host, const struct port *port)
{
	const struct gid *routable = gid_like(port, &RF_ADDR_V4_PREFIX) ?:
				     gid_like(port, &(struct rf_addr){});
	const struct qp_record *first = NULL;
	size_t count = 0;

	for_each_qp(qp, host->qps)
		if (!strcmp(qp->link, port->link) && was_never_connected(host, qp) && !count++)
			first = qp;
	if (!first)
		return;
	lines_add(&host->report->notes, "On %s, %s destroyed %s that had never been connected. If it could not modify a QP to RTR, its GID cannot reach the peer's. %s To be sure, start it with 'rdmafault run --attach'.",
		  port->name, process_text(first->comm, first->pid), count_text(count, "QP"),
		  routable ? temp_format("GID index %u is RoCEv2 with the address %s.",
					 routable->index, addr_text(&routable->addr)) :
			     "The port has only link-local GIDs: give its interface an IP address.");
}

void gids_explain(struct host_state *host)
{
	for_each_end(end, host)
		check_end(host, end);
	/* If the driver refused, verbs.c has the finding. */
	for_each_qp(qp, host->qps)
		if (qp->refused.time > host->report->start && !process_had_failure(host, qp->pid))
			explain_refusal(host, qp);
	/* The CM chooses its GIDs by itself, and connects.c has its failures. */
	for_each_port(port, host)
		if (*port->netdev && !port->cm[CM_REQ_SENT])
			note_unconnected(host, port);
}
