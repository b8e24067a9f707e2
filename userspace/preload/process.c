// SPDX-License-Identifier: GPL-2.0
/* Describing this process and its QPs in the shm file. */
#include <unistd.h>

#include "library.h"

#define CLAIM_TRIES 64

static u64 described_ticks;		/* The PIDs of our ancestors were read at this time. */

/* Copies the rest of the first line that starts with @start. @value is empty if there is none. */
static void read_field(u32 pid, const char *name, const char *start, char *value, size_t size)
{
	char line[RF_NAME_BYTES_MAX + 8];
	FILE *file;

	*value = '\0';
	snprintf(line, sizeof(line), pid ? "/proc/%2$u/%1$s" : "/proc/self/%1$s", name, pid);
	file = fopen(line, "re");
	if (!file)
		return;
	while (!*value && fgets(line, sizeof(line), file))
		if (!strncmp(line, start, strlen(start)))
			snprintf(value, size, "%s", line + strlen(start));
	value[strcspn(value, "\n")] = '\0';
	fclose(file);
}

void process_describe(struct shm_process *process)
{
	char parent[16], **setting;
	int i;

	*process = (struct shm_process){ .lineage = { getpid(), getppid() } };
	process->pid_namespace = pid_namespace();
	for (i = 2; i < RF_LINEAGE_MAX && process->lineage[i - 1]; i++) {
		read_field(process->lineage[i - 1], "status", "PPid:", parent, sizeof(parent));
		process->lineage[i] = strtoul(parent, NULL, 10);
	}
	described_ticks = boot_ticks();
	read_field(0, "comm", "", process->comm, sizeof(process->comm));
	read_field(0, "cgroup", "0::", process->cgroup, sizeof(process->cgroup));
	for (setting = environ; setting && *setting; setting++)
		rf_rank_read(&process->rank, *setting);
}

static bool lineage_satisfies(const struct rf_selection *selection, const struct rf_clause *clause,
			      u64 ticks)
{
	int depth = clause->selector == RF_SEL_PID ? 1 : RF_LINEAGE_MAX, i;

	for (i = 0; i < depth; i++)
		if (rf_clause_contains(selection, clause, self.lineage[i]) &&
		    pid_runs_since(self.lineage[i], ticks))
			return true;
	return false;
}

/*
 * Return: false if a rule's "pid" or "tree" does not name this process. PIDs are reused, so the
 * number in the rule may mean an earlier process than the one that has it now.
 */
bool process_is_named(const struct rf_selection *selection, u64 added_ticks)
{
	const struct rf_clause *clause;

	rf_for_each_clause(clause, selection)
		if (clause_names_pids(clause) &&
		    !lineage_satisfies(selection, clause, min(added_ticks, described_ticks)))
			return false;
	return true;
}

/* Slots are used in a ring, so recently closed QPs stay longest. Return: NULL if it is full. */
struct shm_qp *record_claim(void)
{
	int tries;

	for (tries = 0; tries < CLAIM_TRIES; tries++) {
		u32 id = ++shared->header.qps, use;
		struct shm_qp *record = &shared->qps[(id - 1) % SHM_QPS];

		if (fallocate(shm.fd, 0, (char *)record - (char *)shared, sizeof(*record)))
			break;
		use = record->use;
		if (use == SHM_QP_CLAIMED ||
		    (use == SHM_QP_OPEN &&
		     shm_is_locked(&shm, LOCK_PROCESS(record->process.number), 1)) ||
		    !atomic_compare_exchange_strong(&record->use, &use, SHM_QP_CLAIMED))
			continue;
		memset(&record->id, 0, sizeof(*record) - offsetof(struct shm_qp, id));
		record->id = id;
		return record;
	}
	shared->header.unlisted++;
	return NULL;
}
