// SPDX-License-Identifier: GPL-2.0
/* This file evaluates the tests in selector_table.h, and has the helpers that they call. */
#include "selector.h"

/* A value that is not known satisfies neither a selector nor its "not". */
enum answer { NO, YES, UNKNOWN };

#define IF_KNOWN(known, test) ((known) ? (enum answer)(test) : UNKNOWN)

/* A query is the test of one clause. */
struct query {
	const struct rf_selection *selection;
	const struct rf_clause *clause;
	const struct rf_qp_info *qp;
};

/* The body gets each value of the clause in the variable "value". */
#define for_each_value(q) \
	for (const union rf_value *value = (q)->selection->values + (q)->clause->first, \
	     *end = value + (q)->clause->count; value < end; value++)

static bool is_satisfied(const struct rf_clause *clause, enum answer answer)
{
	return answer == (clause->negated ? NO : YES);
}

static __always_inline bool in_ranges(const struct query *q, u32 absolute, u32 relative)
{
	for_each_value(q) {
		u32 number = value->range.relative ? relative : absolute;

		if (number >= value->range.low && number <= value->range.high)
			return true;
	}
	return false;
}

static __always_inline bool in_list(const struct query *q, u32 number)
{
	return in_ranges(q, number, number);
}

bool rf_clause_contains(const struct rf_selection *selection, const struct rf_clause *clause,
			u32 number)
{
	return in_list(&(struct query){ selection, clause }, number);
}

static bool in_symbols(const struct query *q, u32 symbols)
{
	return q->clause->symbols & symbols;
}

static __always_inline enum answer in_nets(const struct query *q, const struct rf_addr *addr)
{
	if (!rf_addr_is_set(addr))
		return UNKNOWN;
	for_each_value(q)
		if (rf_addr_in_prefix(addr, &value->net.addr, value->net.bits))
			return YES;
	return NO;
}

static bool is_below(const char *path, const char *top)
{
	size_t len = strlen(top);

	return !strncmp(path, top, len) && (len == 1 || !path[len] || path[len] == '/');
}

/* If @is_path, a name below a listed one matches too. */
static bool in_names(const struct query *q, const char *name, bool is_path)
{
	for_each_value(q) {
		const char *wanted = rf_value_name(q->selection, value);

		if (name && (!value->name.port || value->name.port == q->qp->port) &&
		    (is_path ? is_below(name, wanted) : !strcmp(name, wanted)))
			return true;
	}
	return false;
}

/*
 * The compiler renames a function that it specialises, as in "f.isra.0", and splits off pieces such
 * as "f.cold" and "f.part.0". All of these are "f". But a piece has offsets of its own, so a rule
 * with an offset must name the piece.
 */
static bool in_sites(const struct query *q, const struct rf_site *site)
{
	for_each_value(q) {
		const char *wanted = rf_value_name(q->selection, value), *suffix;

		if (strncmp(site->function, wanted, strlen(wanted)))
			continue;
		suffix = site->function + strlen(wanted);
		if (*suffix && *suffix != '.')
			continue;
		if (!value->name.site_offset ||
		    (value->name.site_offset == site->offset && !strstr(suffix, ".cold") &&
		     !strstr(suffix, ".part")))
			return true;
	}
	return false;
}

static bool in_taps(const struct query *q, u32 tap_id)
{
	for_each_value(q)
		if (value->name.tap_id == tap_id)
			return true;
	return false;
}

static const struct rf_process_info *process_of(const struct rf_qp_info *qp)
{
	return rf_origin_process(&qp->origin);
}

static enum answer in_ranks(const struct query *q, const struct rf_rank *rank)
{
	return IF_KNOWN(rank->source, in_list(q, rank->value));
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
	const struct rf_process_info *process = rf_origin_process(origin);

	for (i = 0; i < generations && process->lineage[i]; i++)
		if (rf_clause_contains(selection, clause, process->lineage[i]) &&
		    is_named_process(selection, process->lineage[i], process->starts[i]))
			return true;
	return false;
}

/* In line, neither end is on this machine, so either end counts as a peer. */
static __always_inline enum answer is_peer(const struct query *q, const struct rf_addr *local,
					   const struct rf_addr *remote)
{
	return q->qp->in_line && in_nets(q, local) == YES ? YES : in_nets(q, remote);
}

/* In line, the QP that a packet is matched against is always its sender. */
static bool is_sender(const struct rf_qp_info *qp, const struct rf_item *item)
{
	return item->dir == RDMAFAULT_DIR_TX || qp->in_line;
}

static const struct rf_addr *qp_address(const struct rf_qp_info *qp, bool local)
{
	return local ? &qp->local : &qp->peer;
}

static bool is_tagged(const struct rf_packet *pkt)
{
	return pkt->flags & RF_PKT_VLAN;
}

static enum answer test_qp(const struct query *q)
{
	const struct rf_qp_info *qp = q->qp;

	switch (q->clause->selector) {
#define RF_SELECTOR(id, of_qp, ...) case RF_SEL_##id: { return of_qp; }
#include "selector_table.h"
	}
	return UNKNOWN;
}

static enum answer test_item(const struct query *q, const struct rf_item *item)
{
	const struct rf_packet *pkt = item->packet;
	const struct rf_qp_info *qp = q->qp;

	switch (q->clause->selector) {
#define RF_SELECTOR(id, of_qp, of_item, ...) case RF_SEL_##id: { return of_item; }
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
		    !is_satisfied(q.clause, test_qp(&q)))
			return false;
	return true;
}

bool rf_selection_matches_link(const struct rf_selection *selection, const char *link, u32 port)
{
	struct rf_qp_info qp = { .link = link, .port = port };

	return qp_satisfies(selection, &qp, 0, BIT(RF_SEL_LINK) | BIT(RF_SEL_NETDEV));
}

/* Tests only the clauses that have the same answer for all QPs of @qp's process. */
bool rf_selection_matches_process(const struct rf_selection *selection, const struct rf_qp_info *qp)
{
	return qp_satisfies(selection, qp, 0,
			    BIT(RF_SEL_PID) | BIT(RF_SEL_TREE) | BIT(RF_SEL_COMM) |
			    BIT(RF_SEL_CGROUP) | BIT(RF_SEL_RANK));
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
	struct query q = { .selection = selection, .qp = qp };
	u32 stages = rf_item_stages(qp);

	rf_for_each_clause(q.clause, selection)
		if (stages & q.clause->stage && !is_satisfied(q.clause, test_item(&q, item)))
			return false;
	return true;
}
