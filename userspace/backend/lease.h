/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Rules that end with this process, however it dies. Each goes where it can
 * fire: into the module, into the library in a command that we start, into the
 * attached jobs, or into several. Any failure is fatal.
 */
#ifndef RF_BACKEND_LEASE_H
#define RF_BACKEND_LEASE_H

#include "backend.h"

struct lease *lease_open(enum lease_kind kind);
/* Its rules are checked as ever, but no job takes them up, and so none starts to count. */
void lease_make_rehearsal(struct lease *lease);
/*
 * Adds all the rules or none, at one instant. They come from aimed_rule() or name
 * a target. Call it before the command starts: if a rule needs the library, this
 * sets our environment so that children load it. With a command, the user is told whom
 * else the rules hit, here and in lease_close().
 */
void lease_add(struct lease *lease, char *const *rules, size_t count);
/* The same for rules that will never start, of which the user need not be told. */
void lease_add_dormant(struct lease *lease, char *const *rules, size_t count);
/* Those not deleted, in the order added. Counts from several places are summed. */
struct rule_list lease_fetch(struct lease *lease);
/* By the ID that lease_fetch() gives. What the rule holds is released. */
void lease_delete(struct lease *lease, u32 id);
/* Why a rule that the library has may have matched nothing; NULL for the module's. */
const char *lease_hint(const struct lease *lease, u32 id);
/*
 * Ends the rules, and restores the environment. qps_fetch() still lists the QPs of the
 * command, and of attached jobs that have ended.
 */
void lease_close(struct lease *lease);

#endif
