/* SPDX-License-Identifier: GPL-2.0 */
/* The library, from the controller's side: the boards of our command and of attached jobs. */
#ifndef RF_BACKEND_LIBRARY_H
#define RF_BACKEND_LIBRARY_H

#include "shm/shm.h"
#include "backend.h"

struct users_shm {
	struct shm shm;
	uid_t user;
	/* These two are known if it was found through /proc. */
	u64 inode;
	u32 pid;		/* a process that has it, unless it is for attached jobs */
};

/* Those of the attached jobs that we may control: our user's, or as root everyone's. */
struct shms {
	struct users_shm *list;
	size_t count;
};

#define for_each_shm(each, shms) \
	for (each = (shms)->list; each != (shms)->list + (shms)->count; each++)

/* That of a command which is not attached, once there is one. */
extern struct shm *private_shm;

/* boards.c */
struct shms library_open(void);
void library_close(struct shms *shms);
bool library_are_all_wanted(void);
bool module_is_wanted(void);
struct shm_header shm_header(const struct shm *shm);
void shm_publish(const struct shm *shm);
bool rule_is_same(const char *listed, const char *posted);
bool shm_delete_rules(const struct shm *shm, const struct rule_record *which);
void shm_merge_rules(const struct shm *shm, u32 pid, struct rule_list *list);
bool named_processes_run(const struct rf_selection *selection, u64 since_ticks);

/* shm_search.c */
typedef void shm_visitor(const struct users_shm *found, void *context);

bool library_search(shm_visitor *visit, void *context);

struct qp_list module_qps_fetch(const char *filter);

/* rule_record.c */
bool module_rules_are_wanted(void);
struct rule_list module_rules_fetch(u32 first_id, u32 last_id);

/* shm_qps.c */
void library_merge_qps(const char *filter, struct qp_list *list);
bool library_have_qp(const struct shms *shms, const struct rf_selection *selection);
void shm_reset_qps(const struct shm *shm);

void program_preload(const char *variable, const char *value);
void program_end_preload(void);

/* route.c */
struct route {
	bool module;
	bool library;
	bool could_be_wire;	/* on some link the library acts where the wire plane cannot */
};

struct route route_rule(const char *text, bool have_library, struct shm_rule *posted);

#endif
