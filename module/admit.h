/* SPDX-License-Identifier: GPL-2.0 */
/* Admission checks a well-formed rule against this machine's links and QPs. */
#ifndef RF_ADMIT_H
#define RF_ADMIT_H

#include "core/rule/rule.h"

int rf_admit(struct rf_rule *rule, struct rf_error *error);
void rf_admit_notes(const struct rf_rule *rule, u32 id, struct rf_text *reply);
u32 rf_admit_planes(const struct rf_rule *rule);

#endif
