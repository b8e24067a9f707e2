/* SPDX-License-Identifier: GPL-2.0 */
/*
 * This is what the host showed during the interval, besides the counts of its QPs. It lasts as long
 * as the process. Times are on the realtime clock.
 */
#ifndef RF_CMD_DIAGNOSE_LIVE_STATE_H
#define RF_CMD_DIAGNOSE_LIVE_STATE_H

#include <net/if.h>

#include "cmd/diagnose/findings/event.h"
#include "cmd/diagnose/findings/status.h"

#define MEMLOCK_ADVICE "Raise the limit where the job is started: 'ulimit -l unlimited' in a shell, memlock in /etc/security/limits.conf, LimitMEMLOCK=infinity for a systemd service such as slurmd, or '--ulimit memlock=-1' for a container."

struct gid {
	struct rf_addr addr;
	u32 index;
	bool roce_v1;
	bool added;		/* It appeared during the interval. */
	bool present;
	u64 removed;		/* It was first found missing at this time, or 0. */
	char netdev[IFNAMSIZ];
	int mtu;		/* This is the interface's at the last reading, or -1. */
};

enum cm_counter { CM_REQ_SENT, CM_REQ_RESENT, CM_REP_RECEIVED, CM_REJ_RECEIVED, CM_COUNTERS };

struct port {
	char *link;		/* DEVICE/PORT, as a QP's record has it */
	char *name;		/* This is the same, and is safe to print. */
	int dir;		/* This is in sysfs, and lasts as long as the device. */
	bool ethernet;
	char netdev[IFNAMSIZ];
	struct gid *gids;	/* These are all that the table had at any time. */
	size_t gid_count;
	u64 cm[CM_COUNTERS];	/* After the interval, these are its counts. */

	struct event_count events[EVENT_COUNT];
	u64 removed;		/* The device went away at this time, or 0. */
	bool down;
	bool began_down;
	bool seen_down;		/* Its state said so, and not only an event. */
	bool set_down, no_carrier;	/* These say what its interface showed then. */
	u64 changed;		/* @down has had its value since this time. */
	u64 downs, first_down, time_down;
	struct finding *finding;	/* This is its link_down, or NULL. */
};

/* There is one of these for each connection that is a single QP, in the order of their IDs. */
struct end {
	u64 id;
	struct connection *connection;
	const struct qp_record *peer;	/* It is NULL unless the peer QP is on this host too. */
	struct finding *cause;		/* If the QP failed, this may be why. */
};

struct host_state {
	struct report *report;
	struct rf_selection filter;
	bool without_module;
	bool has_new_qps;	/* These three are for watch.c, and have monotonic times. */
	u64 next_search, next_slow_sample;
	u64 boot_time;		/* Add this to a time on the monotonic clock. */
	const struct qp_list *qps;	/* This is the later listing. */
	struct end *ends;
	size_t end_count;
	struct port *ports;
	size_t port_count;
	struct verb_failure *failures;	/* These belong to verbs.c. */
	size_t failure_count;
	u64 failures_left_out;
	struct cgroup_limits *cgroups;	/* This belongs to cgroup.c. */
};

#define for_each_end(end, host) array_for_each(end, (host)->ends, (host)->end_count)
#define for_each_port(port, host) array_for_each(port, (host)->ports, (host)->port_count)
#define for_each_gid(gid, port) array_for_each(gid, (port)->gids, (port)->gid_count)

/* watch.c */
struct host_state *host_begin(struct report *report, const char *filter, const struct qp_list *qps);
void host_sample(struct host_state *host);
void host_add_event(struct host_state *host, json_object *event, u64 time);
void host_end(struct host_state *host);

/* state.c */
struct end *end_of_peer(const struct host_state *host, const struct end *end);
void end_blame(struct end *end, struct finding *cause, u64 effects);
void claim_shared_counts(const struct host_state *host, struct finding *cause,
			 const struct port *port);
u64 qp_failure_time(const struct host_state *host, const struct qp_record *qp);
bool end_has_failed(const struct host_state *host, const struct end *end);
bool end_is_stuck(const struct host_state *host, const struct end *end);
bool process_is_selected(const struct host_state *host, json_object *event, const char *cgroup);
struct finding *finding_of_subject(struct report *report, enum finding_cause cause,
				   const char *noun, const char *subject);
void finding_blame_host(struct finding *finding, const char *link);
/* These return text with the lifetime of temp_text(). */
const char *device_text(const char *link);
const char *process_text(const char *name, u32 pid);
const char *bytes_text(u64 bytes);

/* ports.c */
void ports_begin(struct host_state *host);
void ports_sample(struct host_state *host, bool with_gids);
void ports_add_event(struct host_state *host, json_object *event, u64 time);
void ports_end(struct host_state *host);
const struct port *port_find(const struct host_state *host, const char *link);
const struct gid *port_find_gid(const struct port *port, const struct rf_addr *addr);
bool port_carries(const struct port *port, const struct qp_record *qp);
bool port_is_selected(const struct host_state *host, const struct port *port);

/* subnet.c */
bool netdev_reaches(const char *netdev, const struct rf_addr *addr);

/* cgroup.c */
void cgroups_scan(struct host_state *host);
void cgroups_sample(struct host_state *host);
const char *cgroup_path(const struct host_state *host, u64 id);
void cgroups_add_object(struct host_state *host, json_object *event);

/* verbs.c */
void verbs_add_event(struct host_state *host, json_object *event, u64 time);
bool process_had_failure(const struct host_state *host, u32 pid);

/* Each adds the findings of one file. explain.c has their order. */
void links_explain(struct host_state *host);
void verbs_explain(struct host_state *host);
void cgroups_explain(struct host_state *host);
void gids_explain(struct host_state *host);
void mtus_explain(struct host_state *host);
void arp_explain(struct host_state *host);
void errors_explain(struct host_state *host);
void connects_explain(struct host_state *host);
void memlock_explain(struct host_state *host);

#endif
