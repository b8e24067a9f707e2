/* SPDX-License-Identifier: GPL-2.0 */
/* What the findings about QPs and those about the fabric share. */
#ifndef RF_CMD_DIAGNOSE_FINDINGS_H
#define RF_CMD_DIAGNOSE_FINDINGS_H

#include "report.h"

/* findings.c. A finding may move when the next is added. */
struct finding *finding_add(struct report *report, const struct connection *connection,
			    const char *cause, u64 count, const char *noun);
const char *moment_text(const struct report *report, u8 capture, struct moment moment);
const char *first_text(const struct report *report, const struct connection *connection,
		       const struct tally *tally);
void finding_explain_rnr(struct finding *finding, int timer, bool guessed);

/* findings_live.c */
void findings_add_live(struct report *report, const struct connection *connection);

/* latency.c */
void latency_find(struct report *report, const struct connection *connection);

/* fabric.c */
void fabric_explain_loss(const struct report *report, struct finding *finding);
void fabric_find(struct report *report);

#endif
