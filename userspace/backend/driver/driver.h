/* SPDX-License-Identifier: GPL-2.0 */
/* Drivers' own counters, for the QPs whose packets the module cannot see. */
#ifndef RF_BACKEND_DRIVER_DRIVER_H
#define RF_BACKEND_DRIVER_DRIVER_H

#include "model/qp.h"

/* A counter under its name in counters.map. A file is read only if the map asks for it. */
struct reading {
	char *name;
	char *path;		/* or NULL, if @value is it */
	u64 value;
};

struct readings {
	struct reading *list;
	size_t count;
};

extern const char built_in_map[];

/* map.c. The first takes over the strings, and the second frees @readings. */
void readings_add(struct readings *readings, char *name, char *path, u64 value);
void readings_translate(struct readings *readings, struct qp_record *set);

/* port.c */
void driver_fetch_ports(struct qp_list *list);

/* bound.c */
void driver_fetch_bound(struct qp_list *list);

/* fallback.c */
struct qp_record *driver_add_set(struct qp_list *list, char *link, enum qp_scope scope, u32 id);
void driver_lend(struct qp_record *qp, const struct qp_record *set);
void driver_fall_back(struct qp_list *list);

static inline bool needs_driver(const struct qp_record *qp)
{
	return qp->no_wire && qp->reliable && !qp->from_driver;
}

#endif
