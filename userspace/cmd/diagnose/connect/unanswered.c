// SPDX-License-Identifier: GPL-2.0
/* This file words the findings about connects whose messages were lost, or answered late. */
#include "group.h"

#define BOTH_CAPTURES (BIT(0) | BIT(1))
#define CHECK_FILTERS "Check that the firewalls and the switches' ACLs pass UDP port 4791 in both directions ('nft list ruleset'). An answer also goes to port 4791, so a rule for established flows does not pass it."
#define CHECK_APPLICATION "On the server, see what the application waits for, with 'cat /proc/PID/task/*/stack' or a debugger. It must read its CM events and call rdma_accept()."

static const char *wait_text(const struct attempt *attempt)
{
	return duration_text(attempt->end - attempt->start);
}

/* With two captures, this says on which side of the sniffers the message was lost. */
static void locate_loss(struct group *group, enum cm_message message, const char *name)
{
	struct finding *finding = &group->finding;
	const struct report *report = finding->report;
	u8 seen_in = group->attempts[0]->seen_in[message];

	if (report->capture_count < 2)
		finding_add_advice(finding, "To find where the %s is lost, capture at both ends ('tcpdump -w FILE udp port 4791 or icmp or icmp6'), and give diagnose both files. If one stays empty, the loss is before that end.",
				   name);
	else if (seen_in == BOTH_CAPTURES)
		finding_add_evidence(finding, "Both captures have the %s, so it was dropped after the second sniffer, for example by the receiving host.",
				     name);
	else if (seen_in)
		finding_add_evidence(finding, "Only %s has the %s. If both sniffers were running, it was lost between them.",
				     report->captures[seen_in >> 1].label, name);
}

/* A host is the culprit if it fails with several others, or with one that works otherwise. */
static void describe_loss(struct group *group, const char *rule)
{
	struct finding *finding = &group->finding;

	finding->differs_by = group->differs_by;
	finding_add_rule(finding, "%s", rule);
	if (group->differs_by != TRAIT_NONE && group->differs_by != TRAIT_PEER)
		finding_add_advice(finding, "Find what treats the failing connects differently, on each switch of the path: an ACL, a missing VLAN or route, a queue without a buffer, or one dead link among several.");
	else if (!group->servers_connect && (group->clients.count > 1 || group->clients_connect))
		finding->culprit.address = names_only(&group->servers);
	else if (!group->clients_connect && (group->servers.count > 1 || group->servers_connect))
		finding->culprit.address = names_only(&group->clients);
	if (!group->attempts[0]->infiniband)
		finding_add_advice(finding, CHECK_FILTERS);
}

void describe_unanswered(struct group *group)
{
	const struct attempt *attempt = group->attempts[0];
	const struct direction *direction = direction_of_attempt(group->log, attempt);
	struct finding *finding = &group->finding;

	finding_set_verdict(finding, "%s never answered %s from %s to %s: the request was sent %s in %s.",
			    names_text(&group->servers), connects_text(group),
			    names_text(&group->clients), names_text(&group->services),
			    times_text(attempt->messages[MESSAGE_REQ].count), wait_text(attempt));
	if (finding->fatal && !group->difference && attempt->succeeded_earlier)
		finding_extend_verdict(finding, "An earlier connect succeeded, so the server or the path has failed since.");
	else if (finding->fatal && !group->difference)
		finding_extend_verdict(finding, "A host with no listener would reject it, so the request or its answer is dropped, or the server's RDMA port is down.");
	if (direction && !direction->reverse)
		finding_add_evidence(finding, "No RDMA packet from %s to %s was captured. Even if the sniffer saw only one direction, the client acted as if it had no answer.",
				     server_text(attempt), client_text(attempt));
	if (attempt->request.protocol == PROTOCOL_ROCE_V1)
		finding_add_advice(finding, "The REQ is RoCEv1, which no router forwards, and some NICs do not support. Choose RoCEv2 in /sys/kernel/config/rdma_cm/DEV/ports/1/default_roce_mode.");
	finding_add_advice(finding, "On the server, check that 'rdma link show' says ACTIVE, and that 'ibv_devinfo -v' lists the address that the client uses as a GID.");
	describe_loss(group, "opcode cm_req drop");
	locate_loss(group, MESSAGE_REQ, "REQ");
}

void describe_not_accepted(struct group *group)
{
	const struct attempt *attempt = group->attempts[0];
	struct finding *finding = &group->finding;

	finding_set_verdict(finding, "%s received %s from %s to %s, but its application had neither accepted nor rejected after %s.",
			    names_text(&group->servers), connects_text(group),
			    names_text(&group->clients), names_text(&group->services),
			    wait_text(attempt));
	finding_add_evidence(finding, "%s, so the network works.",
			     attempt_has(attempt, MESSAGE_MRA) ?
			     "The server's CM asked for more time with an MRA" :
			     "The REP came after the client had given up");
	finding_add_advice(finding, CHECK_APPLICATION);
	finding->culprit.address = names_only(&group->servers);
	/* The client cannot tell a REP that is never sent from one that is lost. */
	finding_add_rule(finding, "dir rx opcode cm_rep drop");
}

void describe_rep_lost(struct group *group)
{
	finding_set_verdict(&group->finding, "%s accepted %s to %s, but the reply never reached %s: packets are dropped on the way back to the client.",
			    names_text(&group->servers), connects_text(group),
			    names_text(&group->services), names_text(&group->clients));
	finding_add_evidence(&group->finding, "After the REP, the client retransmitted its REQ or gave up, and sent no RTU.");
	describe_loss(group, "dir rx opcode cm_rep drop");
	locate_loss(group, MESSAGE_REP, "REP");
}

void describe_no_rtu(struct group *group)
{
	const struct attempt *attempt = group->attempts[0];
	bool sent = attempt_has(attempt, MESSAGE_RTU);

	finding_set_verdict(&group->finding, "%s accepted %s from %s to %s, but never got the client's RTU, and sent its reply %s. %s",
			    names_text(&group->servers), connects_text(group),
			    names_text(&group->clients), names_text(&group->services),
			    times_text(attempt->messages[MESSAGE_REP].count),
			    sent ? "The client did send the RTU, so it is dropped on the way." :
				   "The reply or the RTU is dropped, or the client is stuck.");
	describe_loss(group, "opcode cm_rtu drop");
	locate_loss(group, sent ? MESSAGE_RTU : MESSAGE_REP, sent ? "RTU" : "REP");
}

void describe_retransmitted(struct group *group)
{
	const struct attempt *attempt = group->attempts[0];
	u64 reqs = attempt->messages[MESSAGE_REQ].count;
	u64 reps = attempt->messages[MESSAGE_REP].count;
	struct finding *finding = &group->finding;

	finding_set_verdict(finding, "The CM had to retransmit during %s from %s to %s, which then succeeded after %s. Each CM message that is lost or late costs %s.",
			    connects_text(group), names_text(&group->clients),
			    names_text(&group->servers), wait_text(attempt),
			    duration_text(attempt_timeout_ns(attempt)));
	finding_add_advice(finding, "If many clients connect at once, the server's QP 1 may have run out of receives: raise ib_core's recv_queue_size, or spread the connects out. Otherwise look for packet loss.");
	finding_add_advice(finding, CHECK_LINKS);
	if (reps < 2)
		finding_add_rule(finding, "opcode cm_req drop times %llu", reqs - 1);
	else if (attempt->messages[MESSAGE_RTU].count > 1)
		finding_add_rule(finding, "opcode cm_rtu drop times %llu", reps - 1);
	else
		finding_add_rule(finding, "dir rx opcode cm_rep drop times %llu", reps - 1);
}

void describe_accepted_late(struct group *group)
{
	const struct attempt *attempt = group->attempts[0];
	struct finding *finding = &group->finding;

	finding_set_verdict(finding, "The application on %s took %s to accept %s from %s. Its CM asked for more time with an MRA, so the request had arrived.",
			    names_text(&group->servers), wait_text(attempt), connects_text(group),
			    names_text(&group->clients));
	finding_add_advice(finding, CHECK_APPLICATION);
	finding->culprit.address = names_only(&group->servers);
	finding_add_rule(finding, "dir rx opcode cm_rep delay %llums",
			 min(attempt->end - attempt->start, 60 * NSEC_PER_SEC) / NSEC_PER_MSEC + 1);
}
