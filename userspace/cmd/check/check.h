/* SPDX-License-Identifier: GPL-2.0 */
/* The files of "rdmafault check" share these. probe/job.h describes the program that it runs. */
#ifndef RF_CMD_CHECK_H
#define RF_CMD_CHECK_H

#include <regex.h>
#include <sys/socket.h>

#include "model/qp.h"
#include "probe/job.h"
#include "util/outfile.h"

/* links.c */
struct gid {
	struct rf_addr addr;
	u32 index;
	bool is_roce_v1;
	bool is_foreign;	/* Its netdev is in another network namespace. */
};

struct link {
	char *name;		/* DEVICE/PORT */
	char *device;
	u32 port;
	enum rdmafault_transport transport;
	struct gid *gids;	/* On iWARP, these are the netdev's IP addresses. */
	size_t gid_count;
	const char *unusable;	/* why no QP can be connected on it, or NULL */
};

struct links {
	struct link *list;
	size_t count;
};

/* One end of a connection. */
struct place {
	const struct link *link;
	const struct gid *gid;
};

struct links links_find(void);
bool link_has_name(const struct link *link, const char *name);
struct place place_toward(const struct link *link, const struct rf_addr *toward);
struct place place_for_peer(const struct links *links, const struct place *peer,
			    const char *excluded_device);
void link_add_versions(json_object *object, const struct link *link);

/* trials.c. The device's trials inject nothing, and show what the others can be compared with. */
enum plane { PLANE_DEVICE, PLANE_LIBRARY, PLANE_MODULE, PLANE_WIRE, PLANES };

/* The bits of an expected completion are its possible statuses, and this one. */
#define NO_COMPLETION BIT(31)

/* These are figures of the driver's, as counters.map defines them. */
enum figure {
	FIGURE_NONE,
	FIGURE_RETRANSMITS,
	FIGURE_DUPLICATES,
	FIGURE_OUT_OF_BUFFER,
	FIGURE_RETRIES_EXCEEDED,
	FIGURE_RNR_RETRIES_EXCEEDED,
};

enum awaited { AWAITS_NOTHING, AWAITS_RETRANSMISSION, AWAITS_FAILURE };

struct trial {
	u32 planes;		/* It has a bit for each enum plane. */
	const char *rule;	/* It has no target and no plane. If NULL, there is a @name. */
	const char *name;
	const char *why_not;	/* If set, the trial is never run, for this reason. */
	bool is_control;	/* If it fails, the other trials of its plane are not run. */
	bool needs_ipv4;
	bool needs_ib_transport;
	struct probe_plan plan;

	/* If a send has no expected completion here, it must succeed. */
	u32 completions[REQUESTS];
	bool fails_first;	/* No flush may be polled before the error. */
	bool loses_data;	/* The payload of a request that failed must not have arrived. */
	bool port_is_down;
	int verb_error;
	u64 at_least_ns;	/* The last completion cannot come sooner. */
	enum awaited awaits;	/* Nor sooner than this, by the timers of the library. */
	bool is_baseline;	/* It measures the time to status 12. */
	bool outlasts_baseline;
	enum figure figure;	/* It must rise, if the driver has it. */
};

extern const char *const plane_names[PLANES];
extern const struct trial trials[];
#define for_each_trial(each, plane) \
	for (const struct trial *(each) = trial_from(trials, plane); (each)->planes; \
	     (each) = trial_from((each) + 1, plane))

const struct trial *trial_from(const struct trial *first, enum plane plane);
const char *trial_name(const struct trial *trial);
const char *trial_why_not(const struct trial *trial, enum plane plane, const struct place *near);

/* peer.c */
struct peer {
	const char *host;
	u64 port;
	struct sockaddr_storage address;
	struct rf_addr ip;
};

void peer_reach(struct peer *peer);
int peer_connect(const struct peer *peer, const struct place *near, const char **refusal);
void peer_release(const struct peer *peer);
u64 peer_listen(const struct links *links, u16 port, u64 duration_ns);

/* process.c */
struct probe {
	struct probe_job *job;
	int job_fd;
	pid_t pid;
	int control;
};

enum probe_state { PROBE_AT_CHECKPOINT, PROBE_ENDED, PROBE_HUNG };

void probe_check_installed(void);
void probe_prepare(struct probe *probe, const struct place *place, const struct probe_plan *plan);
void probe_start(struct probe *probe, int other_end);
enum probe_state probe_await(const struct probe *probe, u64 ns);
void probe_resume(const struct probe *probe);
int probe_end(struct probe *probe);
void probe_free(struct probe *probe);

/* run.c */
struct setting {
	enum plane plane;
	struct place near;
	struct place far;	/* It is unused if there is a @peer. */
	const struct peer *peer;
	u64 wait_ns;
	u64 baseline_ns;	/* the device's own time to status 12, or 0 */
	bool without_faults;
};

struct outcome {
	struct probe_plan plan;
	const struct rf_nic_profile *nic;	/* It gave the near end its real timers. */
	struct probe_result near;
	struct probe_result far;
	int near_signal;	/* This signal crashed the probe. */
	int far_signal;
	bool hung;
	bool complete;		/* The worker has run to its end. */
	const char *refusal;	/* The peer gave this reason not to take part. */
	char no_wire[160];	/* The module cannot see the QP's packets, for this reason. */
	u64 fired;
	bool figure_known;
	u64 figure_rise;
	char output[512];	/* This is what was printed. It may name addresses and devices. */
};

extern const struct probe_plan default_plan;
void trial_execute(const struct trial *trial, const struct setting *setting,
		   struct outcome *outcome);

/* judge.c */
enum verdict { WORKS, FAILS, NOT_TRIED, VERDICTS };

/* @detail is made of fixed words and of measurements, so that a report can have it. */
struct judgement {
	enum verdict verdict;
	char detail[320];
};

extern const char *const figure_names[];
extern const char *const request_names[REQUESTS];
const char *describe_failed_call(const struct probe_result *result);
u64 nominal_time_ns(const struct outcome *outcome);
u64 result_time_ns(const struct probe_result *result);
struct judgement judge(const struct trial *trial, const struct setting *setting,
		       const struct outcome *outcome);

/* survey.c */
struct survey {
	struct links links;
	const struct peer *peer;	/* If it is NULL, both ends are on this machine. */
	const regex_t *only;		/* If it is set, it chooses the trials. */
	u64 wait_ns;
	bool without_faults;
	json_object *report;
	u64 counts[VERDICTS];
	bool refused;			/* The system kept us from a link that is up. */
};

bool trial_is_chosen(const regex_t *only, const struct trial *trial, enum plane plane);
void survey_link(struct survey *survey, const struct place *near);

/* report.c */
extern const struct outfile_kind check_report_kind;
extern const char *const verdict_names[VERDICTS];

json_object *report_begin(bool with_peer, bool without_faults);
json_object *report_add_link(json_object *report, const struct place *near);
json_object *report_new_trial(const struct trial *trial, enum plane plane);
json_object *report_add_trial(json_object *link, const struct trial *trial, enum plane plane,
			      const struct judgement *judgement, const struct outcome *outcome);
void report_add_libraries(json_object *report, json_object *link,
			  const struct probe_result *result);
void report_add_baseline(json_object *link, const struct outcome *outcome);
void report_write_anonymous(json_object *report, FILE *stream);

/* text.c */
void text_print_link(json_object *link);
void text_print_trial(json_object *trial);
void text_print_untried(json_object *link, enum plane plane);

#endif
