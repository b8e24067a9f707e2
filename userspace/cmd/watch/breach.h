/* SPDX-License-Identifier: GPL-2.0 */
/* The thresholds of "watch", and the report of a breach or of its end. */
#ifndef RF_CMD_WATCH_BREACH_H
#define RF_CMD_WATCH_BREACH_H

#include "backend/backend.h"

enum threshold {
	RETRANSMIT_RATE,
	RNR_RATE,
	RNR_SENT_RATE,
	RTT_RISE,
	STALLED,
	QP_ERROR,
	PAUSE_RATE,
	PAUSED,
	PFC_DROPS,
	THRESHOLDS
};

enum verdict {
	UNMEASURED,
	UNDECIDED,	/* There is nothing to check yet. */
	WITHIN,
	OVER,
};

struct result {
	enum verdict verdict;
	double value;
	u64 p99;
	u64 baseline;
	const struct pfc_record *pfc;	/* It is set for the thresholds of PFC. */
};

extern const char *const threshold_names[THRESHOLDS];

json_object *breach_json(const struct qp_record *qp, enum threshold threshold, double limit,
			 const struct result *result);
void breach_print(json_object *report, const struct qp_record *qp, enum threshold threshold,
		  const struct result *result);

#endif
