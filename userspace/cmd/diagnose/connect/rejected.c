// SPDX-License-Identifier: GPL-2.0
/* This file words the finding about connects that were rejected. */
#include "cmd/diagnose/findings/reject.h"
#include "group.h"

#define SRP_LOGIN_REJ 0xc2
#define SRP_FIRST_REASON 0x10000
#define RTRS_MAGIC 0x1bbd

/* These follow the kernel's enum srp_login_rej_reason. */
static const char *const srp_reasons[] = {
	"unable to establish the channel", "insufficient resources",
	"the requested IU length is too large", "unable to associate the channel",
	"unsupported descriptor format", "multiple channels are not supported",
	"the limit on channels is reached",
};

static u32 read_le16(const u8 *bytes)
{
	return bytes[0] | bytes[1] << 8;
}

/* Return: the status in the REJ of an NVMe-oF target, or 0. It follows a format, which is 0. */
unsigned int attempt_nvme_status(const struct attempt *attempt)
{
	const struct rejection *rejection = attempt_rejection(attempt);
	u32 status = read_le16(rejection->data + 2);

	return rejection->reason == REJECT_CONSUMER_DEFINED && !read_le16(rejection->data) &&
	       service_is_nvme(attempt->request.service) && nvme_reject_info(status) ? status : 0;
}

/* Return: a clause that says what the private data of a REJ with reason 28 holds, or NULL. */
static const char *private_data_text(const struct rejection *rejection)
{
	const u8 *data = rejection->data;
	u32 srp_reason = rf_be32(data + 4) - SRP_FIRST_REASON;

	if (!rf_be32(data) && !rf_be32(data + 4))
		return NULL;
	if (data[0] == SRP_LOGIN_REJ && srp_reason < ARRAY_SIZE(srp_reasons))
		return temp_format("the SRP target refused the login (%s)",
				   srp_reasons[srp_reason]);
	if (read_le16(data) == RTRS_MAGIC)
		return temp_format("the RTRS server refused with errno %d",
				   abs((int16_t)read_le16(data + 4)));
	return temp_format("the application refused, with private data that starts with %08x %08x",
			   rf_be32(data), rf_be32(data + 4));
}

/* Private data, or another answer before the REJ, shows that the REQ reached an application. */
static struct reject_info find_meaning(const struct attempt *attempt)
{
	const struct rejection *rejection = attempt_rejection(attempt);
	const struct reject_info *nvme = nvme_reject_info(attempt_nvme_status(attempt));
	struct reject_info info = *reject_info(rejection->reason);
	const char *data = private_data_text(rejection);

	if (rejection->reason != REJECT_CONSUMER_DEFINED)
		return info;
	if (nvme) {
		info.meaning = temp_format("%s (NVMe-oF status %u, %s)", nvme->meaning,
					   attempt_nvme_status(attempt), nvme->name);
		info.advice = nvme->advice;
	} else if (attempt->outcome == OUTCOME_REP_REJECTED) {
		info.meaning = "the client's application refused the reply, or ended during the connect";
		info.advice = "Read the client application's log. It may have failed to set up its QP with the server's parameters.";
	} else if (data || attempt_has(attempt, MESSAGE_MRA) || attempt_has(attempt, MESSAGE_REP)) {
		info.meaning = data ?: "the application refused, or ended during the connect";
		info.advice = "Read the server application's log, and run 'dmesg' on its host.";
	}
	return info;
}

static const char *reason_text(const struct rejection *rejection)
{
	return rejection->sidr_status ? temp_format("SIDR status %u", rejection->sidr_status) :
					reject_text(rejection->reason);
}

void describe_rejected(struct group *group)
{
	const struct attempt *attempt = group->attempts[0];
	const struct rejection *rejection = attempt_rejection(attempt);
	struct finding *finding = &group->finding;
	struct reject_info info = find_meaning(attempt);
	const char *connects = connects_text(group);

	if (attempt->outcome == OUTCOME_REP_REJECTED) {
		finding_set_verdict(finding, "%s rejected the reply of %s to %s, with %s: %s.",
				    names_text(&group->clients), names_text(&group->servers),
				    connects, reason_text(rejection), info.meaning);
		finding->culprit.address = names_only(&group->clients);
	} else {
		finding_set_verdict(finding, "%s rejected %s from %s to %s, with %s: %s.",
				    names_text(&group->servers), connects,
				    names_text(&group->clients), names_text(&group->services),
				    reason_text(rejection), info.meaning);
		finding->culprit.address = names_only(&group->servers);
	}
	finding_add_evidence(finding, "The answer has %s: %s.", reason_text(rejection),
			     info.meaning);
	if (attempt->succeeded_earlier && rejection->reason == REJECT_INVALID_SERVICE_ID)
		finding_add_evidence(finding, "An earlier connect to that port succeeded, so the service has stopped or restarted.");
	finding_add_advice(finding, "%s", info.advice);
	finding_set_reason(finding, rejection->reason);
	if (rejection->sidr_status)
		finding->reason = NO_CODE;
}

static void describe_gids(struct finding *finding, const struct attempt *attempt)
{
	const struct rf_addr *dgid = &attempt->request.dgid;

	if (!rf_addr_is_set(dgid))
		return;
	finding_add_evidence(finding, "The REQ asks for the GID %s, over %s.", addr_text(dgid),
			     protocol_text(attempt->request.protocol));
	if (!attempt->infiniband && !rf_addr_equal(dgid, &attempt->server))
		finding_extend_verdict(finding, temp_format("The REQ names the GID %s but was sent to %s, as happens behind a NAT.",
							    addr_text(dgid), server_text(attempt)));
}

/* Return: the finding that a REJ for an invalid GID or MTU is the effect of, or NULL. */
struct finding *add_cause_of_rejection(const struct group *group)
{
	const struct attempt *attempt = group->attempts[0];
	const struct finding *effect = &group->finding;
	bool mtu = effect->reason == REJECT_INVALID_MTU;
	struct finding cause;

	if (!mtu && effect->reason != REJECT_INVALID_GID &&
	    effect->reason != REJECT_INVALID_ALT_GID)
		return NULL;
	cause = finding_init(effect->report, mtu ? CAUSE_MTU_MISMATCH : CAUSE_GID_MISMATCH,
			     effect->noun);
	cause.count = effect->count;
	cause.subject = effect->subject;
	cause.fatal = effect->fatal;
	finding_set_verdict(&cause, "%s", effect->verdict);
	finding_set_reason(&cause, effect->reason);
	finding_add_evidence(&cause, "%s", effect->evidence.line[0]);
	finding_add_advice(&cause, "%s", reject_info(effect->reason)->advice);
	if (!mtu)
		describe_gids(&cause, attempt);
	else if (attempt->request.mtu)
		finding_add_evidence(&cause, "The REQ asks for a path MTU of %u.",
				     attempt->request.mtu);
	return finding_add(&cause);
}
