// SPDX-License-Identifier: GPL-2.0
/* Captures and the live host share this wording for pauses that do not end. */
#include "cmd/diagnose/findings/status.h"
#include "internal.h"

#define ENABLE_WATCHDOG "Enable the PFC watchdog on the switches. It drops the packets of a port that stays paused, so that other flows go on."
#define RING_PORT " dir tx rate 5mbit buffer 64kb pfc 50%% 10%%"

const char *stuck_time_text(const struct stuck_pause *pause)
{
	return temp_format("%s%s", duration_text(pause->duration),
			   pause->lasts ? " and until the end" : "");
}

/* A paused NIC uses up its retries without sending them, so nothing shows why its QP failed. */
static bool failed_silently(const struct finding *error)
{
	const struct qp_record *qp = &error->connection->qp;

	return error->status == NO_STATUS && !qp->error && !qp_has_refused(qp);
}

void stuck_explain_connection(struct finding *cause, const struct connection *connection)
{
	finding_explain_connection(cause, connection, CAUSES_OF_STALL | CAUSE_BIT(ECN));
	for_each_finding_of(error, connection) {
		if (error->cause != CAUSE_ERROR || error->caused_by)
			continue;
		if (failed_silently(error))
			finding_set_verdict(error, "%s failed while pause frames held the traffic, most likely with %s.",
					    count_text(error->count, "QP"),
					    status_text(WC_RETRY_EXC_ERR));
		else if (error->status != WC_RETRY_EXC_ERR)
			continue;
		finding_explain(cause, error);
	}
}

static struct finding stuck_init(struct report *report, enum finding_cause cause,
				 const struct stuck_pause *pause)
{
	struct finding finding = finding_init(report, cause, "pause frame");

	finding.count = pause->frames;
	finding.duration = pause->duration;
	finding.time_lost = pause->duration;
	finding.fatal = pause->lasts;
	return finding;
}

/* The caller adds the subject, and a verdict from one of the next two functions. */
struct finding storm_init(struct report *report, const struct stuck_pause *pause)
{
	struct finding finding = stuck_init(report, CAUSE_PFC_STORM, pause);

	finding_add_rule(&finding, "link h3 dir rx rate 1kbit buffer 32kb pfc 25%%");
	return finding;
}

void storm_blame_nic(struct finding *finding, const struct stuck_pause *pause, const char *nic)
{
	finding_set_verdict(finding, "The NIC %s stopped taking packets, and paused %s without a break for %s. This PFC storm fills the switches' buffers, and so also stops flows that do not go to that NIC.",
			    nic, pause->priority, stuck_time_text(pause));
	finding_add_advice(finding, "On that host, run 'dmesg' and 'ethtool -S INTERFACE | grep pause'. Look for PCIe and firmware errors, or a hung kernel. Shut its switch port down to free the fabric.");
	finding_add_advice(finding, "Let the NIC end a storm by itself, if its driver can: 'ethtool --set-tunable INTERFACE pfc-prevention-tout 100'.");
	finding_add_advice(finding, ENABLE_WATCHDOG);
}

void storm_blame_unknown(struct finding *finding, const struct stuck_pause *pause,
			 const char *sender)
{
	finding_set_verdict(finding, "%s paused %s without a break for %s. A stuck NIC at or behind that port causes such a storm, but a PFC deadlock further on looks the same from here.",
			    sender, pause->priority, stuck_time_text(pause));
	finding_add_advice(finding, "On that switch, find the port whose count of received pause frames keeps rising, and repeat this on the device behind that port. The trail ends at the stuck NIC. If it returns to a switch that you have seen, it is a deadlock.");
	finding_add_advice(finding, ENABLE_WATCHDOG);
}

/* @cycle is a clause that says how the cycle shows. The caller adds the subject. */
struct finding deadlock_init(struct report *report, const struct stuck_pause *pause,
			     const char *cycle)
{
	struct finding finding = stuck_init(report, CAUSE_PFC_DEADLOCK, pause);

	finding_set_verdict(&finding, "A PFC deadlock stopped %s for %s: %s. Each buffer waits for the next, so stopping the senders does not end it.",
			    pause->priority, stuck_time_text(pause), cycle);
	finding_add_advice(&finding, "To end the deadlock now, take one link of the cycle down and up again.");
	finding_add_advice(&finding, "Remove the cycle from the routes. Look for a path that goes down and then up again after a link failure, for a routing loop, and for flooding of lossless traffic.");
	finding_add_advice(&finding, ENABLE_WATCHDOG);
	finding_add_rule(&finding, "netdev s1-s2" RING_PORT);
	finding_add_rule(&finding, "netdev s2-s3" RING_PORT);
	finding_add_rule(&finding, "netdev s3-s1" RING_PORT);
	return finding;
}
