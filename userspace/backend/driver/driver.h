/* SPDX-License-Identifier: GPL-2.0 */
/* This back end reads the drivers' counters, for QPs whose packets the module cannot see. */
#ifndef RF_BACKEND_DRIVER_DRIVER_H
#define RF_BACKEND_DRIVER_DRIVER_H

#include "backend/common/ops.h"

/* A driver's counter has the name that counters.map uses, such as "hw_counters/out_of_buffer". */
struct raw_counter {
	char *name;
	char *path;		/* read only if the map names the counter; NULL if @value is set */
	u64 value;
};

struct raw_counters {
	struct raw_counter *list;
	size_t count;
};

extern const struct backend_ops driver_ops;
extern const char built_in_map[];

/* map.c */
void raw_counters_add(struct raw_counters *counters, char *name, char *path, u64 value);
void raw_counters_free(struct raw_counters *counters);
void set_add_figures(struct qp_record *set, const struct raw_counters *counters);
struct qp_record *driver_add_set(struct qp_list *list, char *link, struct raw_counters *counters);

#endif
