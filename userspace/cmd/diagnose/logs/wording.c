// SPDX-License-Identifier: GPL-2.0
/* This file makes the finding for a group of first errors, or for a group of effects. */
#include "analysis.h"
#include "cmd/diagnose/findings/reject.h"
#include "util/errno_name.h"

#define MLX5_UNREACHABLE_BUFFER 0x51

static void blame_source(struct finding *finding, const struct group *group)
{
	if (only(&group->from))
		finding->culprit = culprit_of(only(&group->from), only(&group->address),
					      only(&group->device));
}

static void blame_peer(struct finding *finding, const struct group *group)
{
	struct name *socket = only(&group->peer);

	if (only(&group->to))
		finding->culprit = culprit_of(only(&group->to), socket && socket->is_address ?
					      socket : only(&group->peer_address),
					      only(&group->peer_device));
}

static const char *peer_or(const struct group *group, const char *otherwise)
{
	return group->to.count ? group_peer_text(group, "") : otherwise;
}

static void describe_local_status(struct finding *finding, const struct group *group)
{
	blame_source(finding, group);
	if (finding->status == WC_LOC_LEN_ERR && KEY(group->first)->flags & RECORD_RECEIVE) {
		finding_set_verdict(finding, "A receive%s was too short for the message that %s sent: %s. The two ends disagree on the size of a message, and the network is not at fault.",
				    group_source_text(group, " on "), peer_or(group, "its peer"),
				    status_text(finding->status));
		if (KEY(group->first)->program->family == FAMILY_STORAGE)
			finding_add_advice(finding, "With NVMe-oF, compare the in-capsule data size of the target's port (param_inline_data_size) with the ioccsz that the host uses ('nvme id-ctrl').");
		return;
	}
	finding_set_verdict(finding, "The first error is %s%s: %s. That is a local fault, and not the network's%s.",
			    status_text(finding->status), group_source_text(group, " on "),
			    status_info(finding->status)->meaning,
			    group->from.count > 1 ? "; several hosts have it, so suspect a setting or a bug that they share" : "");
	if (finding->status == WC_LOC_PROT_ERR && finding->vendor_err == MLX5_UNREACHABLE_BUFFER)
		finding_add_advice(finding, "If the buffer is GPU memory, try once without GPUDirect (NCCL_NET_GDR_LEVEL=0). If that works, turn off ACS on the PCIe switches ('lspci -vvv | grep ACSCtl'), and check the IOMMU.");
}

static void describe_flushes(struct finding *finding, const struct group *group)
{
	finding->fatal = false;
	finding_set_verdict(finding, "The log has only flushed requests (status 5), so the cause is not in it: the QP had already failed, or was disconnected. Run 'dmesg | rdmafault diagnose -' on %s, to see what happened there.",
			    peer_or(group, "the peer"));
	finding_add_advice(finding, "Give diagnose the logs of both ends together, from a minute before the first flush on. An orderly disconnect flushes requests too.");
}

static void describe_completions(struct finding *finding, const struct group *group)
{
	const struct status_info *info = status_info(finding->status);

	if (is_timeout(group->first)) {
		describe_timeouts(finding, group);
	} else if (finding->status == WC_RNR_RETRY_EXC_ERR) {
		finding->cause = CAUSE_RNR;
		blame_peer(finding, group);
		finding_set_verdict(finding, "The application on %s is short of receives: %s%s ran out of RNR retries, with status 13. The network is not at fault.",
				    peer_or(group, "the peer"), count_text(group->lines, "request"),
				    group_source_text(group, " from "));
	} else if (info->origin == ORIGIN_LOCAL) {
		describe_local_status(finding, group);
	} else if (info->origin == ORIGIN_EARLIER) {
		describe_flushes(finding, group);
	} else {
		if (info->origin == ORIGIN_PEER || group->from.count > 1)
			blame_peer(finding, group);
		finding_set_verdict(finding, "The first error is %s%s%s: %s. The network delivered the request, so the fault is in %s.",
				    status_text(finding->status), group_source_text(group, " on "),
				    group_peer_text(group, " towards "), info->meaning,
				    info->origin == ORIGIN_PEER ? "the peer" :
								  "the software at one end");
	}
}

static void describe_event(struct finding *finding, const struct group *group)
{
	int event = KEY(group->first)->code;

	blame_source(finding, group);
	finding_set_verdict(finding, "The first error is the event %s%s: %s.",
			    rf_async_events[event].name, group_source_text(group, " on "),
			    event_meaning(event));
	finding_set_event(finding, event);
}

static void describe_link_down(struct finding *finding, const struct group *group)
{
	const char *effects = "The log shows no request that failed because of it.";
	bool several = group->lines > 1;

	if (group->has_sure_effects)
		effects = "The errors that followed are its effects.";
	else if (group->has_effects)
		effects = "That probably caused the failed requests, but no line says that they went to this host: check its addresses ('ip address') and the time.";
	blame_source(finding, group);
	finding->fatal = group->has_effects;
	finding_set_verdict(finding, "The link%s went down%s%s. %s",
			    group_source_text(group, " of "),
			    several ? temp_format(" (%llu messages)", group->lines) : "",
			    group->duration ? temp_format(", for %s%s", several ? "up to " : "",
							  duration_text(group->duration)) : "",
			    effects);
	finding_add_advice(finding, "Read the switch's log for that port, and check the cable and the optics ('ethtool -m', 'mlxlink'). If several hosts lost their links together, look at their switch.");
	finding_add_rule(finding, "down for 2s");
}

static const char *verb_advice(int verb, int error, bool in_kernel)
{
	bool pins_memory = verb == VERB_REG_MR || verb == VERB_CREATE_QP ||
			   verb == VERB_CREATE_CQ || verb == VERB_CREATE_SRQ;

	if (verb == VERB_MODIFY_QP || verb == VERB_CREATE_AH)
		return error == ETIMEDOUT || error == ENETUNREACH || error == EHOSTUNREACH ?
		       "The kernel could not resolve the peer's GID to a MAC address: ping that address from the same interface, and check the GID index and the routes" :
		       "Check that the GID index exists and has the peer's address family ('ibv_devinfo -v'), and that the port is active and allows the path MTU";
	if (verb == VERB_REG_MR && (error == EFAULT || error == EINVAL))
		return "The kernel could not pin that memory: check the address and the length, and for GPU memory that nvidia-peermem is loaded ('lsmod') or DMA-BUF is supported";
	if (pins_memory && !in_kernel &&
	    (error == ENOMEM || error == EPERM || error == EAGAIN || error == NO_CODE))
		return "The usual cause is the limit on locked memory: run 'ulimit -l' inside the job, where it should say unlimited, and then check the RDMA cgroup's rdma.max";
	if (verb == VERB_POST_SEND || verb == VERB_POST_RECV)
		return "A post fails if the queue is full or the request is invalid: compare the outstanding requests with the QP's max_send_wr and max_recv_wr";
	if (verb == VERB_RESOLVE_ADDR)
		return "Check that the route to the peer leads through an RDMA device, with 'ip route get ADDRESS' and 'rdma link'";
	return "The log does not say why: run 'dmesg' there for the driver's reason, and compare 'rdma resource' with the device's limits";
}

static void describe_verb(struct finding *finding, const struct group *group)
{
	int verb = KEY(group->first)->code, error = KEY(group->first)->error;
	bool named = error > 0 && *errno_name(error) != '?';

	blame_source(finding, group);
	finding_set_verdict(finding, "The verb %s failed%s%s%s. %s.",
			    word_text(verb_words, verb), group_source_text(group, " on "),
			    group_peer_text(group, " towards "),
			    named ? temp_format(", with %s", errno_name(error)) : "",
			    verb_advice(verb, error, KEY(group->first)->program->in_kernel));
	finding_add_advice(finding, "To see the call's arguments and the host's limits, run 'rdmafault diagnose' on that host while the program starts.");
	finding_add_verb_rule(finding, word_text(verb_words, verb), error);
}

static void describe_rejection(struct finding *finding, const struct group *group)
{
	int reason = KEY(group->first)->error, nvme_status = KEY(group->first)->nvme_status;
	const struct reject_info *info = nvme_status > 0 ? nvme_reject_info(nvme_status) : NULL;

	finding->cause = CAUSE_REJECTED;
	blame_peer(finding, group);
	if (reason == NO_CODE) {
		finding_set_verdict(finding, "The connection request%s was rejected. The log does not give the reason, but most often nothing listens on that port: run 'rdma resource show cm_id' on the server to see.",
				    group_ends_text(group));
		finding_add_advice(finding, "%s", reject_info(REJECT_INVALID_SERVICE_ID)->advice);
		finding_add_rule(finding, "reject reason %d", REJECT_INVALID_SERVICE_ID);
		return;
	}
	info = info ?: reject_info(reason);
	finding_set_reason(finding, reason);
	finding_set_verdict(finding, "The connection request%s was rejected with %s: %s.",
			    group_ends_text(group), reject_text(reason), info->meaning);
	finding_add_advice(finding, "%s", info->advice);
}

static void describe_connect(struct finding *finding, const struct group *group)
{
	int event = KEY(group->first)->code;
	bool resolving = event == CM_ADDR_ERROR || event == CM_ROUTE_ERROR;

	if (event == CM_REJECTED) {
		describe_rejection(finding, group);
		return;
	}
	if (group->from.count > 1)
		blame_peer(finding, group);
	finding_set_verdict(finding, "The connection request%s %s. The log cannot tell whether the server or the path is down: ping the server's address from the RDMA interface to see.",
			    group_ends_text(group),
			    resolving ? "failed, because the server's address or route could not be resolved" :
					"got no answer");
	finding_add_advice(finding, "If ping works, check that the server's address is on an RDMA device ('rdma link'), and that no filter drops UDP port 4791.");
	if (resolving)
		finding_add_rule(finding, "event %s", word_text(cm_event_words, event));
	else
		finding_add_rule(finding, "opcode cm_req drop");
}

static void describe_outage(struct finding *finding, const struct group *group)
{
	bool restarted = KEY(group->first)->error == REJECT_INVALID_SERVICE_ID;
	const char *duration = duration_text(group->duration);

	finding_set_verdict(finding, "The connection%s was down%s, and then came back. %s",
			    group_ends_text(group),
			    group->duration ? temp_format(" for %s", duration) : "",
			    restarted ? "In between, nothing listened on the target's port, so the target was restarted." :
					"The first tries to reconnect failed too, so the target or the path to it was down.");
	finding_add_advice(finding, "Run 'uptime' and 'dmesg | rdmafault diagnose -' at the target. Keep ctrl_loss_tmo above the length of such an outage, or use multipath.");
	finding_add_rule(finding, "owner nvme_rdma status RETRY_EXC_ERR for 15s");
}

static const struct kind {
	enum finding_cause cause;
	const char *noun;
	void (*describe)(struct finding *finding, const struct group *group);
} kinds[] = {
	[RECORD_COMPLETION] = { CAUSE_ERROR, "failed request", describe_completions },
	[RECORD_EVENT] = { CAUSE_EVENT, "asynchronous event", describe_event },
	[RECORD_LINK_DOWN] = { CAUSE_LINK_DOWN, "link-down event", describe_link_down },
	[RECORD_VERB] = { CAUSE_VERB_FAILED, "failed call", describe_verb },
	[RECORD_CONNECT] = { CAUSE_UNREACHABLE, "failed connect", describe_connect },
	[RECORD_OUTAGE] = { CAUSE_OUTAGE, "outage", describe_outage },
};

/* An effect has no culprit and no advice, which could only mislead. */
static void turn_into_effect(struct finding *finding, const struct group *group)
{
	const char *what = finding->status != NO_STATUS ? status_text(finding->status) :
							  "This error";

	finding->advice.count = 0;
	finding->culprit = (struct culprit){};
	finding->fatal = false;
	finding_set_verdict(finding, "%c%s%s%s is %san effect of an earlier error.",
			    toupper(*what), what + 1, group_source_text(group, " on "),
			    group_peer_text(group, " towards "),
			    group->probable ? "probably " : "");
	if (group->probable)
		finding_add_evidence(finding, "No name or address in the log ties these errors to their cause. They are of the kind that it brings about.");
}

struct finding finding_of_group(struct report *report, const struct group *group)
{
	const struct record *first = &group->first->first;
	const struct name *host = group->first->from;
	const struct kind *kind = &kinds[first->key.kind];
	struct finding finding = finding_init(report, kind->cause, kind->noun);
	bool is_effect = group->first->cause != group->first;

	finding.count = group->lines;
	finding.fatal = true;
	finding.duration = group->duration;
	finding_add_evidence(&finding, "%s line %llu of %s, from %s%s.",
			     group->lines > 1 ? "The first is" : "See", first->line,
			     group->set->files[first->file].label, first->key.program->name,
			     host->anonymous ? "" : temp_format(" on %s", host->text));
	if (is_status(group->first, WC_WR_FLUSH_ERR))
		finding.noun = "flushed request";
	if (first->key.kind == RECORD_COMPLETION)
		finding_set_status(&finding, first->key.code, group->vendor_err);
	if (!is_effect || first->key.kind != RECORD_COMPLETION)
		kind->describe(&finding, group);
	if (group->closings)
		finding_add_evidence(&finding, "It also explains %s about closed or reset connections.",
				     count_text(group->closings, "line"));
	if (is_effect)
		turn_into_effect(&finding, group);
	finding.subject = finding.subject ?: format_string("%s%s", group_source_text(group, ""),
							   group_peer_text(group, " towards "));
	return finding;
}
