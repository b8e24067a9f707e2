/* SPDX-License-Identifier: GPL-2.0 */
/* The storage and the descriptions of a QP's counters, generated from counter_table.h. */
#ifndef RF_CORE_COUNTERS_H
#define RF_CORE_COUNTERS_H

#include "base.h"

#define RF_COUNTER_PATH_MAX 48

/* The members of the groups. libibverbs numbers the statuses as the kernel does. */
extern const char *const rf_cause_names[__RDMAFAULT_CAUSE_COUNT];
extern const char *const rf_nak_names[__RDMAFAULT_NAK_COUNT];
extern const char *const rf_post_names[RDMAFAULT_POST_RECV + 1];
extern const char *const rf_wc_status_names[RDMAFAULT_WC_STATUSES];

/* Each plane stores only its own counters. The rule lists count the injected faults. */
#define RF_COUNTER(plane, id, name, ...) RF_FIELD_##plane(u64 name;)
#define RF_COUNTER_GROUP(plane, id, name, members, ...) \
	RF_FIELD_##plane(u64 name[sizeof(members) / sizeof(char *)];)
#define RF_FIELD_BOTH(...)

struct rf_wire_counters {
#define RF_FIELD_WIRE(...) __VA_ARGS__
#define RF_FIELD_VERBS(...)
#include "counter_table.h"
#undef RF_FIELD_WIRE
#undef RF_FIELD_VERBS
};

struct rf_verbs_counters {
#define RF_FIELD_WIRE(...)
#define RF_FIELD_VERBS(...) __VA_ARGS__
#include "counter_table.h"
};

#undef RF_COUNTER
#undef RF_COUNTER_GROUP

/* The counters of both planes as they are reported, indexed by enum rdmafault_counter. */
struct rf_counters {
	u64 value[__RDMAFAULT_C_COUNT];
};

/* This is a row of counter_table.h. */
struct rf_counter_info {
	const char *name;		/* It names the counter, or the group. */
	const char *const *members;	/* These name a group's members. A counter has NULL. */
	const char *help;		/* It is one sentence, without its full stop. */
	const char *metric;		/* If set, metrics use this in place of @name. */
	const char *label;		/* This metric label tells a group's members apart. */
	u16 offset;			/* The field is at this byte of its plane's structure. */
	u8 planes;			/* It is 0 for RDMAFAULT_C_PAD, which is not a counter. */
	u8 first;			/* The row has @count IDs, and this is the first. */
	u8 count;
	bool is_time;			/* The value is in nanoseconds. */
	bool may_decrease;		/* Link totals and metrics leave such a counter out. */
	bool sparse;			/* See rf_counter_is_sparse(). */
	bool module_only;		/* No driver's counter can stand in for it. */
};

/* Indexed by ID. All members of a group have the same row. */
extern const struct rf_counter_info rf_counter_info[__RDMAFAULT_C_COUNT];

#define rf_for_each_counter(id) for (id = RDMAFAULT_C_PAD + 1; (id) < __RDMAFAULT_C_COUNT; (id)++)

static inline bool rf_counter_is_wire(int id)
{
	return rf_counter_info[id].planes == RF_WIRE;
}

static inline bool rf_counter_is_verbs(int id)
{
	return rf_counter_info[id].planes == RF_VERBS;
}

/* Return: the name of the counter's group, or NULL if it is in none. */
static inline const char *rf_counter_group(int id)
{
	return rf_counter_info[id].members ? rf_counter_info[id].name : NULL;
}

static inline const char *rf_counter_name(int id)
{
	const struct rf_counter_info *info = &rf_counter_info[id];

	return info->members ? info->members[id - info->first] : info->name;
}

static inline const char *rf_cause_name(enum rdmafault_cause cause)
{
	return rf_counter_name(RDMAFAULT_C_RETRANSMITS + cause);
}

/* Whether a compact listing omits the counter while it is 0. A group's first member stays. */
static inline bool rf_counter_is_sparse(int id)
{
	const struct rf_counter_info *info = &rf_counter_info[id];

	return info->sparse && !(info->members && id == info->first);
}

const char *rf_counter_path(char path[RF_COUNTER_PATH_MAX], int id);
void rf_counters_add_wire(struct rf_counters *sum, const struct rf_wire_counters *wire);
void rf_counters_add_verbs(struct rf_counters *sum, const struct rf_verbs_counters *verbs);
void rf_counters_add_signed(struct rf_counters *sum, const struct rf_counters *counters, s64 sign);
void rf_wire_counters_add(struct rf_wire_counters *sum, const struct rf_wire_counters *wire);

#endif
