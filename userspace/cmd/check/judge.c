// SPDX-License-Identifier: GPL-2.0
/*
 * This compares what a probe saw with what its trial expects. The rule's own count is looked at
 * last, so that a verdict rests on completions, data and the driver's counters.
 */
#include <infiniband/verbs.h>
#include <sys/resource.h>

#include "check.h"
#include "shm/shm.h"
#include "util/errno_name.h"

/* A timer of the kernel may expire up to a jiffy early. */
#define EARLY_NS (10 * NSEC_PER_MSEC)

const char *const figure_names[] = {
	NULL, "retransmits", "duplicates_received", "out_of_buffer", "retries_exceeded",
	"rnr_retries_exceeded",
};

const char *const request_names[REQUESTS] = { "SEND", "WRITE", "READ", "receive" };

static const char *duration(u64 ns)
{
	return temp_text(format_duration(ns));
}

static const char *status_text(u32 status)
{
	return temp_format("status %u (%s)", status,
			   status < RDMAFAULT_WC_STATUSES ? rf_wc_status_names[status] : "unknown");
}

/* @events must not be empty. */
static const char *first_event(u32 events)
{
	return rf_async_events[__builtin_ctz(events)].name;
}

u64 nominal_time_ns(const struct outcome *outcome)
{
	return rf_nic_time_to_failure(outcome->nic, outcome->plan.timeout, outcome->plan.retry_cnt);
}

/* Return: the time to the first error or, if there was none, to the last completion. */
u64 result_time_ns(const struct probe_result *result)
{
	u64 last = 0, first_error = RF_NEVER;

	array_for_all(completion, result->completions) {
		last = max(last, completion->after_ns);
		if (completion->status)
			first_error = min(first_error, completion->after_ns);
	}
	return min(last, first_error);
}

const char *describe_failed_call(const struct probe_result *result)
{
	const char *call = result->call;
	int error = result->error;
	struct rlimit memlock;

	if (!*call)
		return "the other end hung up";
	if (!strcmp(call, "ibv_get_device_list"))
		return "libibverbs does not find the device; load ib_uverbs, and install the device's provider (ibverbs-providers on Debian)";
	/* After EACCES, libibverbs looks for the file in /dev/char, and returns that error. */
	if (!strcmp(call, "ibv_open_device") &&
	    (error == EACCES || error == EPERM || error == ENOENT))
		return "the device's file in /dev/infiniband is missing, or this user may not open it";
	if (!strcmp(call, "rdma_create_event_channel"))
		return "iWARP needs the RDMA CM, which cannot be opened; load rdma_ucm";
	if (!strcmp(call, "ibv_create_qp") && error == EOPNOTSUPP)
		return "the device has no RC QPs, which check needs";
	if ((error == ENOMEM || error == EPERM) && !getrlimit(RLIMIT_MEMLOCK, &memlock) &&
	    memlock.rlim_cur != RLIM_INFINITY)
		return temp_format("%s failed with %s; the limit on locked memory (ulimit -l) is %llu KiB",
				   call, errno_name(error), (u64)memlock.rlim_cur / 1024);
	return temp_format("%s failed with %s", call, errno_name(error));
}

/* Each check_*() function returns the first thing that is wrong, or NULL. */
static const char *check_processes(const struct setting *setting, const struct outcome *outcome)
{
	const struct probe_result *near = &outcome->near, *far = &outcome->far;

	if (outcome->refusal)
		return outcome->refusal;
	if (!outcome->complete)
		return "rdmafault could not carry out the trial";
	if (outcome->near_signal || outcome->far_signal)
		return temp_format("the probe crashed with signal %d in %s",
				   outcome->near_signal ?: outcome->far_signal,
				   outcome->near_signal ? near->call : far->call);
	if (near->finished)
		return NULL;
	/* The near end has no call while it waits for the far end. */
	if (outcome->hung && (*near->call || *far->call))
		return temp_format("the probe hung in %s", *near->call ? near->call : far->call);
	if (outcome->hung)
		return "the other end did not answer";
	if (near->warming_up && near->warm_up.position)
		return temp_format("before any fault, a WRITE completed with %s",
				   status_text(near->warm_up.status));
	if (near->warming_up)
		return temp_format("before any fault, a WRITE did not complete within %s",
				   duration(setting->wait_ns));
	if (!near->error)
		return "the probe exited early";
	if (!*near->call && far->error)
		return temp_format("at the other end, %s", describe_failed_call(far));
	return describe_failed_call(near);
}

static u32 expected_completion(const struct trial *trial, enum request request,
			       const struct link *link)
{
	u32 expected = trial->completions[request];

	/* An iWARP responder that finds an error ends the connection, which may just flush. */
	if (link->transport == RDMAFAULT_TRANSPORT_IWARP && expected & BIT(IBV_WC_REM_ACCESS_ERR))
		expected |= BIT(IBV_WC_WR_FLUSH_ERR);
	if (expected)
		return expected;
	return (int)request < plan_sends(&trial->plan) ? BIT(IBV_WC_SUCCESS) : NO_COMPLETION;
}

static const char *expectation_text(u32 expected)
{
	if (expected == NO_COMPLETION)
		return "no completion";
	return expected & (expected - 1) ? "an error" : status_text(ffs((int)expected) - 1);
}

static const char *check_completions(const struct trial *trial, const struct setting *setting,
				     const struct probe_result *result)
{
	int i;

	for (i = 0; i < REQUESTS; i++) {
		const struct probe_completion *seen = &result->completions[i];
		u32 expected = expected_completion(trial, i, setting->near.link);

		if (!seen->position && !(expected & NO_COMPLETION))
			return temp_format("the %s did not complete within %s; expected %s",
					   request_names[i], duration(setting->wait_ns),
					   expectation_text(expected));
		if (seen->position && (seen->status >= 31 || !(expected & BIT(seen->status))))
			return temp_format("the %s completed with %s; expected %s",
					   request_names[i], status_text(seen->status),
					   expectation_text(expected));
	}
	return result->stray_completions ? "a completion came twice, or for no request" : NULL;
}

static const char *check_order(const struct trial *trial, const struct probe_result *result)
{
	const struct probe_completion *seen = result->completions;
	int i;

	for (i = 0; i < plan_sends(&trial->plan); i++) {
		if (i && seen[i].position < seen[i - 1].position)
			return temp_format("the %s completed before the %s, which was posted first",
					   request_names[i], request_names[i - 1]);
		if (trial->fails_first && seen[i].status && seen[i].status != IBV_WC_WR_FLUSH_ERR &&
		    seen[REQ_RECV].position < seen[i].position)
			return temp_format("the receive was flushed before the %s had failed",
					   request_names[i]);
	}
	return NULL;
}

static const char *check_data(const struct trial *trial, const struct link *link,
			      const struct probe_result *result)
{
	/* On iWARP, a SEND or WRITE succeeds when TCP has it. Only a READ shows that it arrived. */
	bool promised = link->transport != RDMAFAULT_TRANSPORT_IWARP ||
			!result->completions[REQ_READ].status;
	int i;

	for (i = 0; i < REQUESTS; i++) {
		const struct probe_completion *seen = &result->completions[i];

		if (result->payloads[i] == PAYLOAD_DAMAGED)
			return temp_format("the %s delivered wrong data", request_names[i]);
		if (seen->position && !seen->status && promised && !result->payloads[i])
			return temp_format("the %s succeeded, but its data never arrived",
					   request_names[i]);
		if (seen->status && trial->loses_data && result->payloads[i])
			return temp_format("the %s failed, but its data arrived", request_names[i]);
	}
	return NULL;
}

static const char *check_calls(const struct trial *trial, const struct setting *setting,
			       const struct probe_result *result)
{
	u32 missing = trial->plan.awaited_events & ~result->events;

	if (missing)
		return temp_format("the event %s did not come within %s", first_event(missing),
				   duration(setting->wait_ns));
	if (result->port_is_down != trial->port_is_down)
		return temp_format("a query said that the port was %s",
				   result->port_is_down ? "down" : "still up");
	if (result->verb_error != trial->verb_error)
		return temp_format("%s returned %s; expected %s", trial->plan.verb,
				   result->verb_error ? errno_name(result->verb_error) : "success",
				   errno_name(trial->verb_error));
	return NULL;
}

static u64 least_time_ns(const struct trial *trial, const struct link *link,
			 const struct probe_plan *plan)
{
	const struct rf_nic_profile *nic = library_profile(link->device);

	if (trial->awaits == AWAITS_RETRANSMISSION)
		return rf_nic_timeout_after(nic, plan->timeout, 0);
	if (trial->awaits == AWAITS_FAILURE)
		return rf_nic_time_to_failure(nic, plan->timeout, plan->retry_cnt);
	return trial->at_least_ns;
}

static const char *check_time(const struct trial *trial, const struct setting *setting,
			      const struct outcome *outcome)
{
	u64 least = least_time_ns(trial, setting->near.link, &outcome->plan);
	u64 time = result_time_ns(&outcome->near);
	bool too_soon = time + EARLY_NS < least;

	if (trial->outlasts_baseline && (too_soon || time < setting->baseline_ns * 3 / 2))
		return temp_format("status 12 came after %s, and after %s without the rule; the device may ignore a QP's timeout",
				   duration(time), duration(setting->baseline_ns));
	return !too_soon ? NULL : temp_format("it took %s; expected at least %s", duration(time),
					      duration(least));
}

static const char *check_counts(const struct trial *trial, const struct outcome *outcome)
{
	if (outcome->figure_known && !outcome->figure_rise)
		return temp_format("the completions were right, but the driver's count of %s did not rise",
				   figure_names[trial->figure]);
	return trial->rule && !outcome->fired ? "the probe saw nothing wrong" : NULL;
}

/* Return: the error that is not a flush, or else the first flush, or else REQUESTS. */
static enum request failed_request(const struct probe_result *result)
{
	enum request i, flushed = REQUESTS;

	for (i = 0; i < REQUESTS; i++) {
		if (result->completions[i].status == IBV_WC_WR_FLUSH_ERR)
			flushed = min(flushed, i);
		else if (result->completions[i].status)
			return i;
	}
	return flushed;
}

static void add_clause(struct rf_text *text, const char *clause)
{
	rf_text_add(text, "%s%s", text->len ? "; " : "", clause);
}

static void describe(struct rf_text *text, const struct trial *trial, const struct outcome *outcome)
{
	const struct probe_result *result = &outcome->near;
	const char *time = duration(result_time_ns(result));
	enum request failed = failed_request(result);

	if (failed != REQUESTS)
		rf_text_add(text, "%s: %s after %s", request_names[failed],
			    status_text(result->completions[failed].status), time);
	else if (trial->plan.traffic != TRAFFIC_NONE)
		rf_text_add(text, "data intact after %s", time);
	if (trial->is_baseline)
		rf_text_add(text, ", nominally %s", duration(nominal_time_ns(outcome)));
	if (trial->plan.awaited_events)
		add_clause(text, temp_format("event %s", first_event(trial->plan.awaited_events)));
	if (trial->port_is_down)
		add_clause(text, "the port is down");
	if (trial->verb_error)
		add_clause(text, temp_format("%s returned %s", trial->plan.verb,
					     errno_name(result->verb_error)));
	if (outcome->figure_known)
		add_clause(text, temp_format("%s +%llu", figure_names[trial->figure],
					     outcome->figure_rise));
	else if (trial->figure)
		add_clause(text, temp_format("the driver does not count %s",
					     figure_names[trial->figure]));
}

/* Return: why the outcome says nothing about the fault, or NULL. */
static const char *why_not_tried(const struct trial *trial, const struct setting *setting,
				 const struct outcome *outcome)
{
	const struct probe_result *near = &outcome->near;

	if (*outcome->no_wire)
		return outcome->no_wire;
	/* If the device refuses the very first probe, the machine is not set up for any program. */
	if (setting->plane == PLANE_DEVICE && trial->is_control && near->error &&
	    !near->has_resources)
		return describe_failed_call(near);
	if (near->verb_error_before)
		return temp_format("%s fails with %s on this device even without a fault",
				   trial->plan.verb, errno_name(near->verb_error_before));
	return NULL;
}

struct judgement judge(const struct trial *trial, const struct setting *setting,
		       const struct outcome *outcome)
{
	const char *reason = why_not_tried(trial, setting, outcome), *fault;
	const struct probe_result *result = &outcome->near;
	struct judgement judgement = { NOT_TRIED };
	struct rf_text text = rf_text_in(judgement.detail, sizeof(judgement.detail));

	if (reason) {
		add_clause(&text, reason);
		return judgement;
	}
	fault = check_processes(setting, outcome) ?:
		check_completions(trial, setting, result) ?: check_order(trial, result) ?:
		check_data(trial, setting->near.link, result) ?:
		check_calls(trial, setting, result) ?: check_time(trial, setting, outcome) ?:
		check_counts(trial, outcome);
	judgement.verdict = fault ? FAILS : WORKS;
	if (fault)
		add_clause(&text, fault);
	else
		describe(&text, trial, outcome);
	if (trial->rule && result->finished && !outcome->fired)
		add_clause(&text, "the rule never fired");
	return judgement;
}
