/* SPDX-License-Identifier: GPL-2.0 */
/* Selectors choose the QPs that a rule is bound to, and the items of those QPs that match. */
#ifndef RF_CORE_RULE_SELECTOR_H
#define RF_CORE_RULE_SELECTOR_H

#include "prefilter.h"
#include "syntax.h"

#define RF_CLAUSES_MAX 24
#define RF_VALUES_MAX 128
#define RF_NAME_BYTES_MAX 512

enum rf_selector {
#define RF_SELECTOR(id, ...) RF_SEL_##id,
#include "selector_table.h"
	RF_SEL_COUNT
};

/* The stage says when a rule evaluates a selector. */
enum rf_selector_stage {
	RF_STAGE_PARSE = BIT(0),		/* It becomes a mask in struct rf_rule. */
	RF_STAGE_BIND = BIT(1),			/* It is tested when the rule is bound to a QP. */
	RF_STAGE_ITEM = BIT(2),			/* It is tested on each item. */
	RF_STAGE_ITEM_IF_DATAGRAM = BIT(3),	/* For other QPs, these two are RF_STAGE_BIND. */
	RF_STAGE_ITEM_IF_IN_LINE = BIT(4),
};

#define RF_STAGES_BIND (RF_STAGE_BIND | RF_STAGE_ITEM_IF_DATAGRAM | RF_STAGE_ITEM_IF_IN_LINE)

enum rf_selector_trait {
	RF_TRAIT_TARGET = BIT(0),	/* A rule needs one such selector, or "all". */
	RF_TRAIT_FILTER = BIT(1),	/* It describes a QP, so it can filter a listing. */
	RF_TRAIT_PROCESS = BIT(2),	/* It describes the process that created the QP. */
	RF_TRAIT_WIRE_ONLY = BIT(3),
	RF_TRAIT_NOT_IN_LINE = BIT(4),	/* Packets do not show it. */
	RF_TRAIT_ULP = BIT(5),		/* It names a kernel ULP, or a part of one. */
};

/* A row of selector_table.h. */
struct rf_selector_info {
	const char *name;
	const char *usage;
	const char *help;
	struct rf_syntax syntax;	/* It describes one value of the list. */
	enum rf_selector_stage stage;
	u32 traits;
	u32 points;			/* If set, it has a meaning only at these points. */
	bool has_port;			/* A name may end in "/PORT". */
	bool has_offset;		/* A name may end in "+OFFSET". */
	bool may_be_relative;		/* A number may start with "+". */
	void (*normalise)(char *name);	/* This gives a name the form that the kernel uses. */
};

union rf_value {
	struct {
		u32 low;
		u32 high;
		bool relative;
	} range;
	struct {
		struct rf_addr addr;
		u8 bits;
	} net;
	struct {
		u16 offset;		/* It is an index into rf_selection.names. */
		u16 port;		/* 0 stands for every port of the link. */
		struct rf_word word;
		u32 site_offset;	/* 0 stands for every call in the function. */
		u32 tap_id;		/* The module sets it when it admits the rule. */
	} name;
};

/* A clause is one selector with its list of values. */
struct rf_clause {
	u8 selector;
	bool negated;
	u8 stage;
	u8 first;			/* It is an index into rf_selection.values. */
	u8 count;
	u32 symbols;			/* Each symbol in the list sets a bit. */
	struct rf_word word;
};

struct rf_selection {
	bool all;
	u8 clause_count;
	u8 value_count;
	u16 name_bytes;
	u32 selectors;			/* These three are unions over all the clauses. */
	u32 stages;
	u32 traits;
	u32 positive_traits;		/* This union leaves out the clauses with "not". */
	/* If set, "pid" and "tree" match only these processes, not later ones with their PIDs. */
	struct rf_process *processes;
	u32 process_count;
	struct rf_prefilter prefilter;	/* Only a rule has one. A filter's passes every QP. */
	struct rf_clause clauses[RF_CLAUSES_MAX];
	union rf_value values[RF_VALUES_MAX];
	char names[RF_NAME_BYTES_MAX];
};

#define rf_for_each_clause(clause, selection) \
	for (clause = (selection)->clauses; \
	     clause < (selection)->clauses + (selection)->clause_count; clause++)

extern const struct rf_selector_info rf_selectors[RF_SEL_COUNT];
extern const char *const rf_kind_names[RF_KIND_COUNT];
extern const char *const rf_type_names[RDMAFAULT_QPT_OTHER + 1];
extern const char *const rf_state_names[RDMAFAULT_STATE_ERR + 1];
extern const char *const rf_plane_names[RF_PLANES];
extern const char *const rf_dir_names[RF_DIRS + 1];

static inline const char *rf_planes_name(u32 planes)
{
	return planes == (RF_WIRE | RF_VERBS) ? "both" : rf_plane_names[planes == RF_VERBS];
}

/* Return: the stages that are tested on each item of @qp, and not when a rule is bound to it. */
static inline u32 rf_item_stages(const struct rf_qp_info *qp)
{
	return RF_STAGE_ITEM | (rf_qp_is_datagram(qp) ? RF_STAGE_ITEM_IF_DATAGRAM : 0) |
	       (qp->in_line ? RF_STAGE_ITEM_IF_IN_LINE : 0);
}

static inline bool rf_selection_names_target(const struct rf_selection *selection)
{
	return selection->all || selection->positive_traits & RF_TRAIT_TARGET;
}

static inline bool rf_selection_names_process(const struct rf_selection *selection)
{
	return selection->positive_traits & RF_TRAIT_PROCESS;
}

static inline bool rf_selection_names_ulp(const struct rf_selection *selection)
{
	return selection->positive_traits & RF_TRAIT_ULP;
}

static inline const char *rf_value_name(const struct rf_selection *selection,
					const union rf_value *value)
{
	return selection->names + value->name.offset;
}

/* selector.c */
bool rf_selector_parse(struct rf_scan *scan, struct rf_selection *selection,
		       enum rf_selector selector, bool negated);
void rf_selection_print(struct rf_text *text, const struct rf_selection *selection);
const struct rf_clause *rf_selection_find(const struct rf_selection *selection,
					  enum rf_selector selector, bool negated);
u32 rf_selection_symbols(const struct rf_selection *selection, enum rf_selector selector,
			 u32 unless_named);

/* match.c */
bool rf_clause_contains(const struct rf_selection *selection, const struct rf_clause *clause,
			u32 number);
bool rf_clause_contains_origin(const struct rf_selection *selection, const struct rf_clause *clause,
			       const struct rf_origin *origin);
bool rf_selection_matches_link(const struct rf_selection *selection, const char *link, u32 port);
bool rf_selection_matches_process(const struct rf_selection *selection,
				  const struct rf_qp_info *qp);
bool rf_selection_matches_qp(const struct rf_selection *selection, const struct rf_qp_info *qp);
bool rf_selection_matches_item(const struct rf_selection *selection, const struct rf_qp_info *qp,
			       const struct rf_item *item);
bool rf_filter_matches(const struct rf_selection *filter, const struct rf_qp_info *qp);

#endif
