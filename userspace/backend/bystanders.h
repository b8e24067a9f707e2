/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RF_BACKEND_BYSTANDERS_H
#define RF_BACKEND_BYSTANDERS_H

#include "model/qp_fields.h"

/* The processes and kernel consumers outside our command that one rule hits. */
struct bystanders {
	char **names;
	size_t count;
	size_t told;		/* how many of them the user has been told of */
};

void bystanders_find(struct bystanders *others, const char *text, const struct qp_list *before);
void bystanders_tell(struct bystanders *others, u32 rule_id);
void bystanders_free(struct bystanders *others);

#endif
