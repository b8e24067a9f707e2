/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Commands reach the module, the preload library and the drivers' counters only through
 * this header. A failure ends the program.
 */
#ifndef RF_BACKEND_BACKEND_H
#define RF_BACKEND_BACKEND_H

#include "backend/common/public.h"
#include "model/rule.h"

enum module_use {
	MODULE_OPTIONAL,	/* the library alone will do, if a job has it */
	MODULE_REQUIRED,
};

/* Return: whether we control the module or a job has the library, so that QPs can be listed. */
bool backend_is_available(void);
/*
 * From now on, a host that has an RDMA port needs neither the module nor a job with the library.
 * Return: whether the module is missing or closed to us.
 */
bool backend_allow_host_alone(void);
/* This fails if the module would take our rules but we could not read their counts. */
void backend_check_access(void);

/* Return: why we cannot give rules to the module, or NULL if we can. */
const char *backend_why_no_module(void);
/* Return: why the library can apply the rule on none of the links that it selects, or NULL. */
const char *backend_why_not_in_library(const struct rf_rule *rule);

/* @filter is a line of selectors, or NULL for all QPs. */
struct qp_list qps_fetch(const char *filter);
/* Return: the QPs that the rule's selectors choose, in any state. */
struct qp_list qps_of_rule(const struct rf_rule *rule);
void qps_reset(void);
/* The QPs of the jobs that have the library now are still listed after those jobs have ended. */
void jobs_keep(void);
struct qp_losses qp_losses_fetch(void);
/* Of the selectors in @filter, which may be NULL, only "link" and "netdev" apply. */
struct pfc_list pfc_fetch(const char *filter);
/* Call this only if a list says that PFC is not measured. */
#define PFC_NEEDS_MODULE "only the module counts PFC, and only root may read it"

/* Return: the checked selectors as one line. */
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

/* Only the module has events. Without it, the stream stays empty and its calls do nothing. */
void events_open(struct event_stream *stream, enum module_use use, event_handler *handler,
		 void *context);

/* A sampler keeps the last two listings of the QPs and of PFC. Set @filter, and zero the rest. */
struct qp_sampler {
	const char *filter;
	struct qp_list earlier;
	struct qp_list now;
	struct pfc_list earlier_pfc;
	struct pfc_list pfc;
	u64 time;		/* when @now was taken, on the monotonic clock */
	u64 elapsed_ns;		/* between the two listings; 0 after the first */
};

void sampler_take(struct qp_sampler *sampler);

/*
 * A lease is a set of rules that end with this process, even if it is killed. Each rule goes
 * where it can fire: to the module, to the library in a command that we start, to the attached
 * jobs, or to several of these. Only one lease is open at a time.
 */
struct lease *lease_open(enum lease_kind kind);
/* The lease's rules are checked as usual, but no job applies them or starts to count for them. */
void lease_make_rehearsal(struct lease *lease);
/* The library gets every rule that it can apply, even if the module could apply it too. */
void lease_use_only_library(struct lease *lease);
/*
 * This adds all the rules at one instant, or none. Each comes from rule_with_target() or names a
 * target. Call it before the command starts, because it may set LD_PRELOAD for our children.
 * If the rules also hit QPs outside the command, a note says so, here and in lease_close().
 */
void lease_add(struct lease *lease, char *const *rules, size_t count);
/* This prints no notes about the rules. */
void lease_add_quietly(struct lease *lease, char *const *rules, size_t count);
/* Return: the rules that still exist, in the order added, with counts summed over back ends. */
struct rule_list lease_fetch(struct lease *lease);
/* @id comes from lease_fetch(). Whatever the rule holds is released. */
void lease_delete(struct lease *lease, u32 id);
/* Return: why a rule in the library may have matched nothing; NULL for other rules. */
const char *lease_hint(const struct lease *lease, u32 id);
/*
 * This ends the rules and restores the environment. qps_fetch() still lists the QPs of the
 * command, and of attached jobs that have ended.
 */
void lease_close(struct lease *lease);

/*
 * The module and the library keep only a limited number of closed QPs. An archive saves the
 * QPs that a command created or that got a fault, before they are discarded.
 */
struct qp_archive {
	struct qp_list before;
	struct qp_list saved;		/* each QP as it was last listed */
	struct qp_losses losses;	/* at the last listing */
	size_t closed_listed;		/* by the module, at the last listing */
	bool incomplete;		/* closed QPs were discarded between two listings */
};

void archive_begin(struct qp_archive *archive);
/* Call this often while the command runs. It lists the QPs only after many have closed. */
void archive_poll(void *archive);
/* Return: what each QP has counted since archive_begin(). The archive owns the strings. */
struct qp_list archive_finish(struct qp_archive *archive);

#endif
