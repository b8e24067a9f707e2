/* SPDX-License-Identifier: GPL-2.0 */
/* The module counts PFC for each priority of each netdev, and not for each QP. */
#ifndef RF_MODEL_PFC_H
#define RF_MODEL_PFC_H

#include "util/output.h"

struct pfc_counter_info {
	const char *name;
	const char *heading;
	const char *metric;
	const char *help;
};

extern const struct pfc_counter_info pfc_counters[__RDMAFAULT_PFC_COUNT];

#define for_each_pfc_counter(id) \
	for (int id = RDMAFAULT_PFC_PAD + 1; (id) < __RDMAFAULT_PFC_COUNT; (id)++)

struct pfc_record {
	char netdev[RDMAFAULT_IFNAME_LEN];
	u32 netns;
	u32 priority;
	char device[64];	/* This is the rxe device that the netdev carries, or is empty. */
	u32 port;
	bool paused;
	u64 held_ns;		/* The pause in force has lasted this long without a break. */
	u64 value[__RDMAFAULT_PFC_COUNT];
	u64 unreset[__RDMAFAULT_PFC_COUNT];	/* "stat reset" does not lower these. */
};

/* A priority that has counted nothing has no record. */
struct pfc_list {
	struct pfc_record *records;	/* The owner of the list frees them. */
	size_t count;
	bool measured;			/* The module has answered. */
};

#define for_each_pfc(record, list) array_for_each(record, (list)->records, (list)->count)

bool pfc_is_selected(const struct rf_selection *filter, const char *netdev, const char *device,
		     u32 port);
int pfc_compare(const void *first, const void *second);
void pfc_sort(struct pfc_list *list);
void pfc_drop_idle(struct pfc_list *list);
struct pfc_record pfc_since(const struct pfc_record *record, const struct pfc_list *earlier);
/* Return: DEVICE/PORT, or the netdev if it carries no device. The text comes from temp_text(). */
const char *pfc_link(const struct pfc_record *record);

/* Return: @object, with the keys that name the netdev and the priority. */
json_object *pfc_add_place(json_object *object, const struct pfc_record *record);
/* If @earlier is not NULL, the key "delta" has the counts since then. */
json_object *pfc_json(const struct pfc_record *record, const struct pfc_list *earlier);
void pfc_print_table(const struct pfc_list *list, const struct pfc_list *earlier);
void pfc_print_help(void);

#endif
