// SPDX-License-Identifier: GPL-2.0
/* The command "link DEV profile ...", which gives a device a NIC profile. */
#include <linux/module.h>

#include "control.h"
#include "wire/plane.h"

static struct rf_device *find_device(struct rf_scan *scan)
{
	struct rf_device *dev;
	struct rf_text text;

	list_for_each_entry(dev, &rf_devices, node)
		if (!dev->leaving && strlen(dev->name) == scan->word.len &&
		    !memcmp(dev->name, rf_scan_text(scan), scan->word.len))
			return dev;
	rf_scan_fail(scan, "is not an RDMA device of this machine");
	text = rf_error_text(scan->error);
	list_for_each_entry(dev, &rf_devices, node) {
		rf_text_add(&text, list_is_first(&dev->node, &rf_devices) ? "; there are: " : ", ");
		rf_text_escaped(&text, dev->name, strlen(dev->name));
	}
	return NULL;
}

/* The scan is at the word "link". The setting takes effect in rf_profiles_end_change(). */
int rf_profile_set(struct rf_scan *scan)
{
	struct rf_nic_settings settings;
	struct rf_device *dev;
	struct rf_word name;

	lockdep_assert_held(&rf_control_lock);
	if (!rf_scan_value(scan, "an RDMA device, as in 'link rxe0 profile connectx6'"))
		return -EINVAL;
	name = scan->word;
	dev = find_device(scan);
	if (!dev)
		return -ENODEV;
	if (!rf_scan_accept(scan, "profile")) {
		rf_fail(scan->error, name, "the word 'profile' must follow the device, as in 'link rxe0 profile connectx6'");
		return -EINVAL;
	}
	scan->keyword = scan->word;
	if (!rf_nic_settings_parse(scan, &settings))
		return -EINVAL;
	if (settings.profile && rdma_protocol_iwarp(dev->ibdev, rdma_start_port(dev->ibdev))) {
		rf_fail(scan->error, name, "an iWARP link cannot have a profile: it runs over TCP, which does its own retransmission");
		return -EOPNOTSUPP;
	}
	dev->next_settings = settings;
	dev->settings_change = true;
	return settings.profile ? rf_wire_prepare_profile(dev) : 0;
}

static void note_reach(const struct rf_device *dev, struct rf_text *reply)
{
	const struct rf_nic_profile *profile = dev->settings.profile;
	const struct rf_qp *qp;
	u32 older = 0;

	list_for_each_entry(qp, &rf_device_qps, list_node)
		older += qp->dev == dev && !qp->closing && qp->nic != profile &&
			 qp->info.type == RDMAFAULT_QPT_RC && qp->info.state == RDMAFAULT_STATE_RTS;
	if (older)
		rf_text_add(reply, "# note: %u connected RC QPs keep their timers; only QPs that connect from now on get those of %s\n",
			    older, profile->name);
	if (dev->no_wire)
		rf_text_add(reply, "# note: only faults at verbs use the profile, because the link has no wire plane: %s\n",
			    dev->no_wire);
}

/*
 * Commits the "link" commands, or forgets them if @reply is NULL. Return: whether a device has lost
 * its profile. The caller must then call rf_wire_end_profiles(), without the lock.
 */
bool rf_profiles_end_change(struct rf_text *reply)
{
	struct rf_device *dev;
	bool ended = false;

	lockdep_assert_held(&rf_control_lock);
	list_for_each_entry(dev, &rf_devices, node) {
		if (dev->settings_change && reply) {
			ended |= dev->settings.profile && !dev->next_settings.profile;
			rf_wire_set_profile(dev, &dev->next_settings);
			if (dev->settings.profile)
				note_reach(dev, reply);
		}
		dev->settings_change = false;
	}
	return ended;
}

/* The library reads this file, because an application may not use netlink or debugfs. */
static int profiles_get(char *buffer, const struct kernel_param *param)
{
	struct rf_text text = rf_text_in(buffer, PAGE_SIZE);
	const struct rf_device *dev;

	mutex_lock(&rf_control_lock);
	list_for_each_entry(dev, &rf_devices, node)
		if (dev->settings.profile)
			rf_text_add(&text, "%s %s\n", dev->name, dev->settings.profile->name);
	mutex_unlock(&rf_control_lock);
	return text.len;
}

static int profiles_set(const char *value, const struct kernel_param *param)
{
	return -EPERM;
}

static const struct kernel_param_ops profiles_ops = { .get = profiles_get, .set = profiles_set };
module_param_cb(profiles, &profiles_ops, NULL, 0444);
MODULE_PARM_DESC(profiles, "Lists each RDMA device that has a NIC profile; it cannot be set");
