// SPDX-License-Identifier: GPL-2.0
#include "breach.h"

const char *const threshold_names[THRESHOLDS] = {
	[RETRANSMIT_RATE] = "retransmit_rate",
	[RNR_RATE] = "rnr_rate",
	[RNR_SENT_RATE] = "rnr_sent_rate",
	[RTT_RISE] = "rtt_rise",
	[STALLED] = "stalled",
	[QP_ERROR] = "qp_error",
	[PAUSE_RATE] = "pause_rate",
	[PAUSED] = "paused",
	[PFC_DROPS] = "pfc_drops",
};

json_object *breach_json(const struct qp_record *qp, enum threshold threshold, double limit,
			 const struct result *result)
{
	json_object *report = checked(json_object_new_object());

	json_add_string(report, "event", result->verdict == OVER ? "breach" : "recovered");
	json_add_time(report, realtime_ns());
	json_add_string(report, "threshold", threshold_names[threshold]);
	json_add_decimal(report, "value", result->value);
	json_add_decimal(report, "limit", limit);
	json_add_known(report, "p99_ns", result->p99, result->p99);
	json_add_known(report, "baseline_ns", result->baseline, result->baseline);
	qp_add_json(report, qp, QP_BREACH);
	/* A driver's set has no QPN. */
	json_add_known(report, "lqpn", qp->lqpn, qp->lqpn);
	if (result->pfc)
		return pfc_add_place(report, result->pfc);
	/* Without these keys, --exec would get the variables of an earlier breach. */
	for (const char *const *key = WORDS("netdev", "netns", "priority"); *key; key++)
		json_add_string(report, *key, NULL);
	return report;
}

void breach_print(json_object *report, const struct qp_record *qp, enum threshold threshold,
		  const struct result *result)
{
	static const char *const counted[] = {
		[RETRANSMIT_RATE] = "retransmits", [RNR_RATE] = "RNR retransmits",
		[RNR_SENT_RATE] = "RNR NAKs sent", [PAUSE_RATE] = "PFC frames",
	};
	const char *snapshot = string_member(report, "snapshot");
	double limit = json_object_get_double(member(report, "limit"));

	printf("%.8s %s %s ", clock_text(realtime_ns()), string_member(report, "event"),
	       temp_text(escaped(qp->link)));
	if (qp->id)
		printf("lqpn %s %s: ", temp_text(qp_lqpn_text(qp)), temp_text(qp_owner_text(qp)));
	else if (result->pfc)
		printf("priority %u: ", result->pfc->priority);
	else
		printf("(the driver's count for the whole %s): ", qp_scope(qp));
	if (threshold == RTT_RISE)
		printf("P99 RTT is %s, %+.0f%% from the baseline of %s; the limit is +%g%%",
		       temp_text(format_duration(result->p99)), result->value,
		       temp_text(format_duration(result->baseline)), limit);
	else if (threshold == STALLED)
		printf("no progress for %.1fs with work outstanding; the limit is %gs",
		       result->value, limit);
	else if (threshold == QP_ERROR)
		printf("the QP %s", result->value ? "has failed" : "works again");
	else if (threshold == PAUSED)
		printf("paused for %.1f%% of the time; the limit is %g%%", result->value, limit);
	else if (threshold == PFC_DROPS)
		printf("%llu packets dropped for lack of headroom, and %llu by the watchdog",
		       result->pfc->value[RDMAFAULT_PFC_HEADROOM_DROPS],
		       result->pfc->value[RDMAFAULT_PFC_WATCHDOG_DROPS]);
	else
		printf("%.*f %s per second; the limit is %g", result->value < 1 ? 3 : 1,
		       result->value, counted[threshold], limit);
	printf("%s%s\n", snapshot ? "; saved " : "", snapshot ?: "");
}
