// SPDX-License-Identifier: GPL-2.0
/*
 * The RDMA CM takes the path MTU from the client's interface, and the server does not check it. So
 * the REQs of two hosts show their MTUs, and a connection works until it sends a large packet.
 */
#include "names.h"

/* Return: true if the connection had an unexplained stall that never ended. */
static bool claim(struct finding *finding, const struct connection *connection)
{
	if (!connection || !connection_ends_stalled(connection))
		return false;
	for_each_finding_of(effect, connection)
		if (effect->caused_by && effect->caused_by != finding)
			return false;
	if (finding)
		finding_explain_connection(finding, connection, CAUSES_OF_STALL);
	return true;
}

/* With no finding, this only says whether the attempt's connection has anything to claim. */
static bool claim_both(const struct connect_log *log, struct finding *finding,
		       const struct attempt *attempt)
{
	bool out = claim(finding, connection_find(log, &attempt->client, &attempt->server,
						  attempt->answer.qpn));

	return claim(finding, connection_find(log, &attempt->server, &attempt->client,
					      attempt->request.qpn)) || out;
}

static struct finding *add_mismatch(const struct connect_log *log, const struct attempt *attempt,
				    const struct attempt *reverse)
{
	struct finding finding = finding_init(log->report, CAUSE_MTU_MISMATCH, "stalled QP");

	finding.subject = format_string("%s -> %s", client_text(attempt), server_text(attempt));
	finding.fatal = true;
	finding_set_verdict(&finding, "%s connects with a path MTU of %u, but %s itself uses %u, so their interfaces have different MTUs. Small packets get through, and the first large one stalls the connection.",
			    client_text(attempt), attempt->request.mtu, server_text(attempt),
			    reverse->request.mtu);
	finding_add_evidence(&finding, "The REQ with a path MTU of %u is %s, and the one with %u is %s.",
			     attempt->request.mtu,
			     finding_frame_text(&finding, attempt->messages[MESSAGE_REQ].where),
			     reverse->request.mtu,
			     finding_frame_text(&finding, reverse->messages[MESSAGE_REQ].where));
	finding_add_advice(&finding, "Compare active_mtu in 'ibv_devinfo' on both hosts. Give both interfaces, and every switch port between them, the same MTU with 'ip link set DEV mtu N'.");
	finding_add_rule(&finding, "set path_mtu %d", LAB_PATH_MTU / 2);
	return finding_add(&finding);
}

void explain_mtus(struct connect_log *log)
{
	struct finding *finding = NULL;

	array_for_each(each, log->attempts, log->attempt_count) {
		struct direction *direction = direction_of_attempt(log, *each);

		if (direction && (*each)->request.mtu && !(*each)->infiniband)
			direction->latest_request = *each;
	}
	array_for_each(each, log->attempts, log->attempt_count) {
		const struct attempt *attempt = *each, *reverse;
		const struct direction *direction = direction_of_attempt(log, attempt);

		if (!direction || !direction->reverse)
			continue;
		reverse = direction->reverse->latest_request;
		if (!reverse || !attempt_succeeded(attempt) ||
		    reverse->request.mtu >= min(attempt->request.mtu, direction->longest_payload) ||
		    !claim_both(log, NULL, attempt))
			continue;
		finding = finding ?: add_mismatch(log, attempt, reverse);
		finding->count++;
		claim_both(log, finding, attempt);
	}
}
