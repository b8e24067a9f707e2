/* SPDX-License-Identifier: GPL-2.0 */
/* QPs, rules and limits, as fetched from the module and as shown. */
#ifndef RF_RECORDS_H
#define RF_RECORDS_H

#include "core/meter.h"
#include "output.h"

struct qp_record {
	u64 id;
	char *link;
	char *no_wire;
	char *comm;
	char *cgroup;
	char *owner;
	const char *type;
	const char *state;
	u32 lqpn;
	u32 rqpn;
	u32 pid;
	bool connected;
	bool closed;
	struct rf_addr local;
	struct rf_addr peer;
	bool measured[__RDMAFAULT_C_COUNT];
	struct rf_counters counters;
	u64 error_time;		/* of its first error; 0 if it had none */
	const char *error;
	bool error_in_post;
};

/* By rising ID. */
struct qp_list {
	struct qp_record *qps;
	size_t count;
};

struct rule_record {
	u32 id;
	char *text;
	const char *plane;
	u64 matched;
	u64 fired;
	bool expired;
	bool leased;
};

struct rule_list {
	struct rule_record *rules;
	size_t count;
};

/* qps.c */
struct qp_list qps_fetch(const char *filter);

/* qp_record.c */
struct qp_list module_qps_fetch(const char *filter);
void qps_free(struct qp_list *list);
const struct qp_record *qps_find(const struct qp_list *list, u64 id);
struct qp_record qp_since(const struct qp_record *qp, const struct qp_list *earlier);
void counters_add_json(json_object *object, const struct qp_record *qp);
json_object *qp_json(const struct qp_record *qp);
void qp_table_begin(struct table *table);
void qp_table_add(struct table *table, const struct qp_record *qp);
void qp_verbs_table_begin(struct table *table);
void qp_verbs_table_add(struct table *table, const struct qp_record *qp);

/* rule_record.c */
struct rule_list rules_fetch(u32 first_id, u32 last_id);
void rules_free(struct rule_list *list);
json_object *rule_json(const struct rule_record *rule);
void rules_print(const struct rule_list *list, FILE *stream);

/* cmd_limit.c */
void warn_of_limits(void);

#endif
