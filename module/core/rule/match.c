// SPDX-License-Identifier: GPL-2.0
/* This file has the functions that the rows of selector_table.h name, and applies them. */
#include "selector.h"

/* A value that is not known satisfies neither a selector nor its "not". */
enum answer { NO, YES, UNKNOWN };

/* A query tests one clause. @item is NULL for a QP, and @pkt is NULL on the verbs plane too. */
struct query {
	const struct rf_selection *selection;
	const struct rf_clause *clause;
	const struct rf_qp_info *qp;
	const struct rf_item *item;
	const struct rf_packet *pkt;
};

static bool is_satisfied(const struct rf_clause *clause, enum answer answer)
{
	return answer == (clause->negated ? NO : YES);
}

static bool in_ranges(const struct rf_selection *selection, const struct rf_clause *clause,
		      u32 absolute, u32 relative)
{
	const union rf_value *value = selection->values + clause->first;
	u32 i;

	for (i = 0; i < clause->count; i++, value++) {
		u32 number = value->range.relative ? relative : absolute;

		if (number >= value->range.low && number <= value->range.high)
			return true;
	}
	return false;
}

bool rf_clause_contains(const struct rf_selection *selection, const struct rf_clause *clause,
			u32 number)
{
	return in_ranges(selection, clause, number, number);
}

static enum answer in_nets(const struct rf_selection *selection, const struct rf_clause *clause,
			   const struct rf_addr *addr)
{
	const union rf_value *value = selection->values + clause->first;
	u32 i;

	if (!rf_addr_is_set(addr))
		return UNKNOWN;
	for (i = 0; i < clause->count; i++, value++)
		if (rf_addr_in_prefix(addr, &value->net.addr, value->net.bits))
			return YES;
	return NO;
}

static bool is_same_name(const char *name, const char *wanted)
{
	return !strcmp(name, wanted);
}

static bool is_below(const char *path, const char *top)
{
	size_t len = strlen(top);

	return !strncmp(path, top, len) && (len == 1 || !path[len] || path[len] == '/');
}

static bool in_names(const struct query *q, const char *name,
		     bool (*fits)(const char *name, const char *wanted))
{
	const union rf_value *value = q->selection->values + q->clause->first;
	u32 i;

	for (i = 0; name && i < q->clause->count; i++, value++)
		if ((!value->name.port || value->name.port == q->qp->port) &&
		    fits(name, rf_value_name(q->selection, value)))
			return true;
	return false;
}

static bool is_named_process(const struct rf_selection *selection, u32 pid, u32 start)
{
	u32 i;

	for (i = 0; i < selection->process_count; i++)
		if (selection->processes[i].pid == pid && selection->processes[i].start == start)
			return true;
	return !selection->processes;
}

/* @clause is "pid" or "tree". Its "not" is ignored. */
bool rf_clause_contains_origin(const struct rf_selection *selection, const struct rf_clause *clause,
			       const struct rf_origin *origin)
{
	int generations = clause->selector == RF_SEL_TREE ? RF_LINEAGE_MAX : 1, i;

	for (i = 0; i < generations && origin->lineage[i]; i++)
		if (rf_clause_contains(selection, clause, origin->lineage[i]) &&
		    is_named_process(selection, origin->lineage[i], origin->starts[i]))
			return true;
	return false;
}

static __always_inline enum answer has_number(const struct query *q, u32 number)
{
	return rf_clause_contains(q->selection, q->clause, number);
}

static __always_inline enum answer has_address(const struct query *q, const struct rf_addr *addr)
{
	return in_nets(q->selection, q->clause, addr);
}

static enum answer unknown(const struct query *q)
{
	return UNKNOWN;
}

static enum answer qp_link(const struct query *q)
{
	return !q->qp->in_line && in_names(q, q->qp->link, is_same_name);
}

static enum answer qp_netdev(const struct query *q)
{
	return q->qp->in_line && in_names(q, q->qp->link, is_same_name);
}

static __always_inline enum answer qp_lqpn(const struct query *q)
{
	return rf_qp_has_lqpn(q->qp) ? has_number(q, q->qp->lqpn) : UNKNOWN;
}

static enum answer qp_type(const struct query *q)
{
	return !!(q->clause->symbols & BIT(q->qp->type));
}

static enum answer qp_process(const struct query *q)
{
	return rf_clause_contains_origin(q->selection, q->clause, &q->qp->origin);
}

static enum answer qp_comm(const struct query *q)
{
	return in_names(q, q->qp->origin.comm, is_same_name);
}

static enum answer qp_cgroup(const struct query *q)
{
	return in_names(q, q->qp->origin.cgroup, is_below);
}

static enum answer qp_owner(const struct query *q)
{
	return in_names(q, q->qp->origin.owner, is_same_name);
}

static enum answer qp_rqpn(const struct query *q)
{
	return q->qp->connected ? has_number(q, q->qp->rqpn) : UNKNOWN;
}

/* In line, neither end is on this machine, so either end counts as a peer. */
static enum answer qp_peer(const struct query *q)
{
	if (q->qp->in_line && has_address(q, &q->qp->local) == YES)
		return YES;
	return has_address(q, &q->qp->peer);
}

static enum answer qp_state(const struct query *q)
{
	return q->qp->in_line ? UNKNOWN : !!(q->clause->symbols & BIT(q->qp->state));
}

/* In line, the QP that a packet is matched against is always its sender. */
static bool qp_is_sender(const struct query *q)
{
	return q->item->dir == RDMAFAULT_DIR_TX || q->qp->in_line;
}

static enum answer item_netdev(const struct query *q)
{
	u32 i;

	for (i = 0; i < q->clause->count; i++)
		if (q->selection->values[q->clause->first + i].name.tap_id == q->item->tap_id)
			return YES;
	return NO;
}

static enum answer item_rqpn(const struct query *q)
{
	if (!q->pkt)
		return UNKNOWN;
	return has_number(q, qp_is_sender(q) ? q->pkt->dest_qpn : q->pkt->src_qpn);
}

static enum answer item_peer(const struct query *q)
{
	if (!q->pkt)
		return UNKNOWN;
	if (q->qp->in_line && has_address(q, &q->pkt->src) == YES)
		return YES;
	return has_address(q, qp_is_sender(q) ? &q->pkt->dst : &q->pkt->src);
}

static enum answer item_state(const struct query *q)
{
	return !!(q->clause->symbols & BIT(q->item->state));
}

static enum answer item_src(const struct query *q)
{
	if (q->pkt)
		return has_address(q, &q->pkt->src);
	return has_address(q, qp_is_sender(q) ? &q->qp->local : &q->qp->peer);
}

static enum answer item_dst(const struct query *q)
{
	if (q->pkt)
		return has_address(q, &q->pkt->dst);
	return has_address(q, qp_is_sender(q) ? &q->qp->peer : &q->qp->local);
}

static enum answer item_opcode(const struct query *q)
{
	return q->clause->symbols & q->item->kinds || (q->pkt && has_number(q, q->pkt->opcode));
}

static enum answer item_part(const struct query *q)
{
	return q->pkt ? !!(q->clause->symbols & q->pkt->flags & RF_PKT_PARTS) : UNKNOWN;
}

static enum answer item_psn(const struct query *q)
{
	if (!q->pkt)
		return UNKNOWN;
	return in_ranges(q->selection, q->clause, q->pkt->psn, q->item->relative_psn);
}

static enum answer item_round(const struct query *q)
{
	return has_number(q, q->item->round);
}

static enum answer item_dscp(const struct query *q)
{
	return q->pkt ? has_number(q, q->pkt->traffic_class >> 2) : UNKNOWN;
}

static enum answer item_vlan(const struct query *q)
{
	if (!q->pkt)
		return UNKNOWN;
	return q->pkt->flags & RF_PKT_VLAN && has_number(q, q->pkt->vlan_tci & 0xfff);
}

static enum answer item_pcp(const struct query *q)
{
	if (!q->pkt)
		return UNKNOWN;
	return q->pkt->flags & RF_PKT_VLAN && has_number(q, q->pkt->vlan_tci >> 13);
}

static enum answer item_len(const struct query *q)
{
	return has_number(q, q->item->len);
}

static enum answer ask_qp(const struct query *q)
{
	switch (q->clause->selector) {
#define RF_SELECTOR(id, of_qp, ...) case RF_SEL_##id: return of_qp(q);
#include "selector_table.h"
	}
	return UNKNOWN;
}

/* A switch, unlike an array of pointers, keeps indirect calls off the fast path. */
static enum answer ask_item(const struct query *q)
{
	switch (q->clause->selector) {
#define RF_SELECTOR(id, of_qp, of_item, ...) case RF_SEL_##id: return of_item(q);
#include "selector_table.h"
	}
	return UNKNOWN;
}

/* Tests the clauses that are in one of @stages, and those of @selectors. */
static bool qp_satisfies(const struct rf_selection *selection, const struct rf_qp_info *qp,
			 u32 stages, u32 selectors)
{
	struct query q = { .selection = selection, .qp = qp };

	rf_for_each_clause(q.clause, selection)
		if ((stages & q.clause->stage || selectors & BIT(q.clause->selector)) &&
		    !is_satisfied(q.clause, ask_qp(&q)))
			return false;
	return true;
}

bool rf_selection_matches_link(const struct rf_selection *selection, const char *link, u32 port)
{
	struct rf_qp_info qp = { .link = link, .port = port };

	return qp_satisfies(selection, &qp, 0, BIT(RF_SEL_LINK) | BIT(RF_SEL_NETDEV));
}

bool rf_selection_matches_qp(const struct rf_selection *selection, const struct rf_qp_info *qp)
{
	return qp_satisfies(selection, qp, RF_STAGES_BIND & ~rf_item_stages(qp), 0);
}

/* A listing has no items, so a filter tests the QP's own state, peer and QP numbers. */
bool rf_filter_matches(const struct rf_selection *filter, const struct rf_qp_info *qp)
{
	return qp_satisfies(filter, qp, RF_STAGES_BIND, BIT(RF_SEL_STATE));
}

/* Tests the clauses that rf_selection_matches_qp() left for each item. */
bool rf_selection_matches_item(const struct rf_selection *selection, const struct rf_qp_info *qp,
			       const struct rf_item *item)
{
	struct query q = { .selection = selection, .qp = qp, .item = item, .pkt = item->packet };
	u32 stages = rf_item_stages(qp);

	rf_for_each_clause(q.clause, selection)
		if (stages & q.clause->stage && !is_satisfied(q.clause, ask_item(&q)))
			return false;
	return true;
}
