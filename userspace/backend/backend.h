/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Commands reach the module, the preload library and the drivers' counters only through
 * this header, lease.h and archive.h. A failure ends the program.
 */
#ifndef RF_BACKEND_BACKEND_H
#define RF_BACKEND_BACKEND_H

#include "backend/common/types.h"
#include "model/rule.h"

enum module_use {
	MODULE_OPTIONAL,	/* the library alone will do, if a job has it */
	MODULE_REQUIRED,
};

/* Return: whether we control the module or a job has the library, so that QPs can be listed. */
bool backend_is_available(void);
/* This fails if the module would take our rules but we could not read their counts. */
void backend_check_access(void);
bool backend_module_is_loaded(void);
/* The next request finds the module again, even if it was reloaded meanwhile. */
void backend_disconnect(void);
/* From now on, an unloaded module gives empty answers instead of ending the program. */
void backend_allow_unload(void);
bool backend_was_unloaded(void);

/* @filter is a line of selectors, or NULL for all QPs. */
struct qp_list qps_fetch(const char *filter);
/* Return: the QPs that the rule's selectors choose, in any state. */
struct qp_list qps_of_rule(const struct rf_rule *rule);
void qps_reset(void);
struct qp_losses qp_losses_fetch(void);
/* Return: a list with no QPs, whose sets are the drivers' counters of each port. */
struct qp_list ports_fetch(void);
/* Return: how many RDMA objects exist, under keys such as "qp of nvme_rdma". */
json_object *resources_count(void);

/* Return: the checked selectors as one line, which the caller frees. */
char *filter_from_words(int count, char **words);

/* Return: every rule that we may see; first the module's by rising ID, then the library's. */
struct rule_list rules_fetch(u32 first_id, u32 last_id);
/* These two return false, after a warning, if a rule could not be deleted. */
bool rules_delete(const struct rule_record *rule);
bool rules_flush(void);

/* The RDMA ports come first, and then the netdevs that are watched in line. */
void links_for_each(enum module_use use, link_handler *handler, void *context);
/* This warns if a limit was reached that makes counts or faults incomplete. */
void limits_warn(void);

/* These need the module. */
void netdev_watch(const char *netdev, bool watch);
void limits_for_each(limit_handler *handler, void *context);
struct totals_list totals_fetch(void);
void totals_free(struct totals_list *list);
/* Return: a descriptor that yields each packet behind a struct rdmafault_packet. */
int capture_open(const struct rdmafault_capture *setup, const char *filter);

/* Only the module has events. Without it, the stream stays empty and its calls do nothing. */
void events_open(struct event_stream *stream, enum module_use use, event_handler *handler,
		 void *context);
/* This handles one batch of events, if one is waiting. */
void events_receive(struct event_stream *stream);
/* This handles every event sent so far, or reports it as missed. */
void events_catch_up(struct event_stream *stream);
void events_close(struct event_stream *stream);

/* A sampler keeps the last two listings of the QPs. Set @filter, and zero the rest. */
struct qp_sampler {
	const char *filter;
	struct qp_list earlier;
	struct qp_list now;
	u64 time;		/* when @now was taken, on the monotonic clock */
	u64 elapsed_ns;		/* between the two listings; 0 after the first */
};

void sampler_take(struct qp_sampler *sampler);
void sampler_free(struct qp_sampler *sampler);

#endif
