/* SPDX-License-Identifier: GPL-2.0 */
/* These print a QP as JSON, as metric labels or as a table row, following qp_field_table.h. */
#ifndef RF_MODEL_QP_FIELDS_H
#define RF_MODEL_QP_FIELDS_H

#include "qp.h"

/* Each output shows the fields that have its bit. */
enum qp_output {
	QP_JSON = BIT(0),
	QP_COUNTS = BIT(1),		/* the part of the JSON that a total or a delta has too */
	QP_BREACH = BIT(2),		/* the keys that name the QP in a report of "watch" */
	QP_WIRE_TABLE = BIT(3),		/* the table of "stat show" */
	QP_VERBS_TABLE = BIT(4),	/* the table of "stat show --verbs" */
	QP_SERIES_LABELS = BIT(5),	/* the labels of a QP's counters */
	QP_INFO_LABELS = BIT(6),	/* the labels of rdmafault_qp_info */
	QP_LINK_LABELS = BIT(7),	/* the labels of a link's totals */
	QP_PORT_LABELS = BIT(8),	/* the labels of a driver's counters for a port */
};

/* Return: @object, with the fields added. */
json_object *qp_add_json(json_object *object, const struct qp_record *qp, enum qp_output output);
json_object *qp_json(const struct qp_record *qp);

void qp_table_begin(struct table *table, enum qp_output output);
void qp_table_add(struct table *table, enum qp_output output, const struct qp_record *qp);
void qp_fields_print_help(void);

/* Return: @buffer, or NULL if the address is not known. */
const char *addr_string(char buffer[RF_ADDR_TEXT_MAX], const struct rf_addr *addr);
const char *figure_name(int figure);
const char *qp_source(const struct qp_record *qp);
const char *qp_scope(const struct qp_record *qp);
/* These return text that is safe on a terminal. The caller frees it. */
char *qp_owner_text(const struct qp_record *qp);
char *qp_lqpn_text(const struct qp_record *qp);
char *qp_peer_text(const struct qp_record *qp);

#endif
