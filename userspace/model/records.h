/* SPDX-License-Identifier: GPL-2.0 */
/* QPs, rules and limits, as fetched from the module and as shown. */
#ifndef RF_MODEL_RECORDS_H
#define RF_MODEL_RECORDS_H

#include "core/packet/retx.h"
#include "core/rule/progress.h"
#include "util/output.h"
#include "rtt.h"

/* What only drivers count. */
enum driver_counter {
	DRIVER_ADAPTIVE_RETRANSMITS,
	DRIVER_OUT_OF_BUFFER,
	DRIVER_OUT_OF_SEQUENCE,
	DRIVER_RETRIES_EXCEEDED,
	DRIVER_RNR_RETRIES_EXCEEDED,
	DRIVER_ICRC_ERRORS,
	DRIVER_LINK_ERRORS,
	DRIVER_LINK_DOWNS,
	DRIVER_DISCARDS,
	DRIVER_PAUSES_RECEIVED,
	DRIVER_PAUSES_SENT,
	DRIVER_TRANSMIT_WAITS,
	DRIVER_COUNTERS
};

struct driver_counter_name {
	const char *name;
	const char *meaning;
};

extern const struct driver_counter_name driver_counters[DRIVER_COUNTERS];

/* Whose events a driver's counts are. */
enum qp_scope {
	SCOPE_QP,
	SCOPE_GROUP,	/* the QPs that are, or were, bound to one set */
	SCOPE_PORT,
};

/* Timers are their codes, and the MTU is in bytes. */
enum qp_attribute {
	QP_TIMEOUT,
	QP_RETRY_CNT,
	QP_RNR_RETRY,
	QP_MIN_RNR_TIMER,
	QP_PATH_MTU,
	QP_ATTRIBUTES
};

struct qp_record {
	u64 id;
	char *link;
	char *no_wire;
	char *comm;
	char *cgroup;
	char *owner;
	const char *type;
	const char *state;
	u32 lqpn;
	u32 rqpn;
	u32 pid;
	bool in_line;		/* @link is a netdev, @state is "-", and @lqpn is 0 if unknown */
	bool preloaded;		/* its program has the library */
	bool connected;
	bool closed;
	struct rf_addr local;
	struct rf_addr peer;
	bool measured[__RDMAFAULT_C_COUNT];
	struct rf_counters counters;
	u64 error_time;		/* of its first error; 0 if it had none */
	const char *error;
	bool error_in_post;
	bool reliable;		/* of a type that retransmits */
	u32 resets;		/* changes when its counters are zeroed */
	u32 *rules;		/* the IDs of those that are bound to it */
	size_t rule_count;
	struct {
		bool known[QP_ATTRIBUTES];
		u32 value[QP_ATTRIBUTES];
	} attributes;
	struct rf_rtt rtt;	/* from a request to its ACK */
	bool counts_lost;	/* a reset took some, although qps_ignore_resets is set */
	u64 library_id;		/* that it would have if the module did not list it; or 0 */

	bool failed;		/* in error, and not by an orderly teardown */
	bool unused;		/* its packets are not seen, but it is known to have had none */
	bool stall_measured;
	u64 stalled_ns;		/* work has been outstanding so long with no progress */
	bool timed;		/* else @progress has only its lifetime */
	u64 progress[__RDMAFAULT_P_COUNT];

	/* If set, what packets would have told is the driver's count, for the whole of @scope. */
	bool from_driver;
	enum qp_scope scope;
	u32 set_id;
	struct {
		bool measured[DRIVER_COUNTERS];
		u64 value[DRIVER_COUNTERS];
	} driver;
};

/* From here on, a wait counts as a stall unless the user says otherwise. */
#define STALLED_AFTER NSEC_PER_SEC

/* Sums since the module was loaded, or the jobs began. */
struct qp_losses {
	u64 discarded;		/* closed QPs that the module no longer has */
	u64 closed;		/* those, and the ones that it lists; a reset lowers this */
	u64 room_for_closed;
	u64 uncounted;		/* QPs for which there was no room */
	u64 unbound;		/* times that a rule could not be applied to a QP */
	u64 made_in_library;
	u64 room_in_library;	/* a job's oldest closed QPs are overwritten beyond this */
};

/* By rising ID. */
struct qp_list {
	struct qp_record *qps;
	size_t count;
	/* The drivers' counts, of each port and each bound set. They have a link, and no ID. */
	struct qp_record *sets;
	size_t set_count;
	bool with_module;	/* the module was asked, and not only the library */
};

/* The sums over every QP that a link has had. */
struct link_totals {
	struct qp_record counts;
	u32 netns;		/* of a netdev that is watched in line; else 0 */
	u64 rtt_buckets[RDMAFAULT_RTT_BUCKETS];
	u64 rtt_sum;
};

struct totals_list {
	struct link_totals *links;
	size_t count;
};

struct rule_record {
	u32 id;
	char *text;
	const char *plane;
	u64 matched;
	u64 fired;
	bool expired;		/* it cannot fire again, and holds nothing */
	bool leased;
	u32 pid;		/* of the run, or the single process, that has it; else 0 */
};

struct rule_list {
	struct rule_record *rules;
	size_t count;
};

/* The library's IDs lie above the module's. */
static inline bool qp_is_modules(const struct qp_record *qp)
{
	return qp->id <= U32_MAX;
}

static inline bool qp_is_stalled(const struct qp_record *qp)
{
	return qp->stalled_ns >= STALLED_AFTER;
}

/* A command that measures a stretch of time sets this, and "stat reset" passes it by. */
extern bool qps_ignore_resets;

/* qp_list.c */
void qps_free(struct qp_list *list);
int qp_compare_ids(const void *first, const void *second);
const struct qp_record *qps_find(const struct qp_list *list, u64 id);
struct qp_record qp_since(const struct qp_record *qp, const struct qp_list *earlier);
const struct qp_record *qps_port(const struct qp_list *list, const char *link);
const struct qp_record *qps_set_of(const struct qp_list *list, const struct qp_record *qp);
size_t qps_sharing(const struct qp_list *list, const struct qp_record *set,
		   const struct qp_list *earlier);
bool qp_was_closed(const struct qp_record *qp, const struct qp_list *earlier);
void qp_add(struct qp_record *total, const struct qp_record *qp, bool without_packets);
struct qp_record qps_total(const struct qp_list *list);
bool qp_counter_is_drivers(const struct qp_record *qp, int counter);
bool qp_retransmits(const struct qp_record *qp, u64 *count);
struct rf_qp_info qp_subject(const struct qp_record *qp, enum rdmafault_transport transport);
bool qp_is_in_error(const struct qp_record *qp);
bool qp_has_packets(const struct qp_record *qp);
bool qp_may_have_traffic(const struct qp_record *qp);

/* qp_progress.c */
void qp_add_progress(struct qp_record *record, const struct rf_lifetime *lifetime,
		     const struct rf_progress *progress, bool current);

/* qp_json.c */
void counters_add_json(json_object *object, const struct qp_record *qp);
json_object *qp_json(const struct qp_record *qp);

/* qp_text.c */
const char *addr_string(char buffer[RF_ADDR_TEXT_MAX], const struct rf_addr *addr);
const char *qp_source(const struct qp_record *qp);
const char *qp_scope(const struct qp_record *qp);
char *qp_owner_text(const struct qp_record *qp);
char *qp_lqpn_text(const struct qp_record *qp);
char *qp_peer_text(const struct qp_record *qp);
void qp_table_begin(struct table *table);
void qp_table_add(struct table *table, const struct qp_record *qp);
void qp_verbs_table_begin(struct table *table);
void qp_verbs_table_add(struct table *table, const struct qp_record *qp);

#endif
