/* SPDX-License-Identifier: GPL-2.0 */
/* The fields that describe a QP, in the debugfs file "qps" and in the netlink dump. */
#ifndef RF_QP_FIELDS_H
#define RF_QP_FIELDS_H

#include "common/qp.h"

/* A field is a string if it has @text, an address if it has @addr, or else a number or a flag. */
struct rf_qp_field {
	const char *key;		/* Debugfs leaves out a field whose key is NULL. */
	u16 attr;
	bool present;
	u32 number;
	const char *const *names;	/* If set, debugfs prints the entry at @number. */
	const char *text;
	const struct rf_addr *addr;
	bool is_flag;
};

int rf_qp_emit_fields(const struct rf_qp *qp, void *out,
		      int (*emit)(void *out, const struct rf_qp_field *field));

#endif
