// SPDX-License-Identifier: GPL-2.0
/*
 * In the lab, a guest that goes down is booted again, and runs the lab's whole command again.
 * $RDMAFAULT_REBOOT names the file that asks for this. Its directory outlives the reboots.
 */
#include <unistd.h>

#include "sweep.h"

/* The lab takes the guest for frozen if it hears nothing from the sweep for this many seconds. */
#define SILENCE_MAX "90"
#define HEARTBEAT_NS (5 * NSEC_PER_SEC)

static bool reboot_wanted;
static u64 last_heartbeat;

bool in_lab(void)
{
	return getenv("RDMAFAULT_REBOOT");
}

const char *this_boot(void)
{
	static char id[64];

	return *id || sysfs_read("/proc/sys/kernel/random/boot_id", id, sizeof(id)) ? id : "";
}

/* Whatever waits calls this at least once in each HEARTBEAT_NS. */
void lab_heartbeat(void)
{
	if (!reboot_wanted || monotonic_ns() - last_heartbeat < HEARTBEAT_NS)
		return;
	write_text(getenv("RDMAFAULT_REBOOT"), SILENCE_MAX "\n");
	last_heartbeat = monotonic_ns();
}

void lab_want_reboot(bool wanted)
{
	if (!in_lab() || (wanted && reboot_wanted))
		return;
	reboot_wanted = wanted;
	last_heartbeat = monotonic_ns() - HEARTBEAT_NS;
	if (wanted)
		lab_heartbeat();
	else
		unlink(getenv("RDMAFAULT_REBOOT"));
}

/*
 * One script may run the same sweep several times, so the reports are numbered. Each names the last
 * boot in which a sweep returned it. Return: the path of the first that this boot has not seen.
 */
static char *next_report(const char *key, json_object **kept)
{
	unsigned int number;

	for (number = 0;; number++) {
		char *path = format_string("%s.%s.%u", getenv("RDMAFAULT_REBOOT"), key, number);

		*kept = json_object_from_file(path);
		if (!member_is(*kept, "boot", this_boot()))
			return path;
		json_object_put(*kept);
		free(path);
	}
}

/*
 * Return: the report of this sweep if it finished before the last reboot, or NULL. Without it, the
 * sweep would start again, and might take over the journal of a later sweep with the same @key.
 */
json_object *lab_recall_report(const char *key)
{
	json_object *kept = NULL;

	if (in_lab())
		free(next_report(key, &kept));
	return member(kept, "report");
}

void lab_keep_report(const char *key, json_object *report)
{
	json_object *kept;
	char *path;

	if (!in_lab())
		return;
	path = next_report(key, &kept);
	kept = kept ?: checked(json_object_new_object());
	json_add_string(kept, "boot", this_boot());
	json_object_object_add(kept, "report", json_object_get(report));
	json_object_to_file(path, kept);
	json_object_put(kept);
	free(path);
}
