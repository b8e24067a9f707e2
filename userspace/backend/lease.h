/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A lease is a set of rules that end with this process, even if it is killed. Each rule goes
 * where it can fire: to the module, to the library in a command that we start, to the attached
 * jobs, or to several of these. Only one lease is open at a time. Any failure ends the program.
 */
#ifndef RF_BACKEND_LEASE_H
#define RF_BACKEND_LEASE_H

#include "backend.h"

struct lease *lease_open(enum lease_kind kind);
/* The lease's rules are checked as usual, but no job applies them or starts to count for them. */
void lease_make_rehearsal(struct lease *lease);
/*
 * This adds all the rules at one instant, or none. Each comes from rule_with_target() or names a
 * target. Call it before the command starts, because it may set LD_PRELOAD for our children.
 * If the rules also hit QPs outside the command, a note says so, here and in lease_close().
 */
void lease_add(struct lease *lease, char *const *rules, size_t count);
/* This adds rules that will never start, and prints no notes about them. */
void lease_add_dormant(struct lease *lease, char *const *rules, size_t count);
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

#endif
