// SPDX-License-Identifier: GPL-2.0
/* The netdevs that are watched in line, because a rule or a "watch" command names them. */
#include <linux/if_arp.h>
#include <linux/nsproxy.h>
#include <linux/sched.h>

#include "plane.h"
#include "tap.h"

#define NAMES_LISTED_MAX 12

static bool is_candidate(const struct net_device *netdev)
{
	return netdev->type == ARPHRD_ETHER && !netif_is_bridge_master(netdev);
}

static int fail_no_netdev(struct rf_scan *scan)
{
	const struct net_device *netdev;
	struct rf_text text;
	u32 count = 0;

	rf_scan_fail(scan, "is not a network interface in this namespace");
	text = rf_error_text(scan->error);
	rcu_read_lock();
	for_each_netdev_rcu(current->nsproxy->net_ns, netdev) {
		if (!is_candidate(netdev) || ++count > NAMES_LISTED_MAX)
			continue;
		rf_text_add(&text, count == 1 ? "; there are: " : ", ");
		rf_text_escaped(&text, netdev->name, strlen(netdev->name));
	}
	rcu_read_unlock();
	if (count > NAMES_LISTED_MAX)
		rf_text_add(&text, ", ...");
	return -ENODEV;
}

static bool is_stacked_with_watched(struct net_device *netdev)
{
	const struct rf_tap *tap;
	bool stacked = false;

	rcu_read_lock();
	list_for_each_entry(tap, &rf_taps, node)
		stacked |= tap->in_line && tap->netdev &&
			   (netdev_has_upper_dev_all_rcu(netdev, tap->netdev) ||
			    netdev_has_upper_dev_all_rcu(tap->netdev, netdev));
	rcu_read_unlock();
	return stacked;
}

static const char *check_netdev(struct net_device *netdev, const struct rf_tap *tap)
{
	if (tap)
		return tap->in_line ? NULL :
			"has a Soft-RoCE device, whose QPs are already counted; select them with 'link'";
	if (netif_is_bridge_master(netdev))
		return "is a bridge, and forwarded frames do not pass the bridge interface itself; name its ports";
	if (netdev->type != ARPHRD_ETHER)
		return "is not an Ethernet interface";
	if (is_stacked_with_watched(netdev))
		return "is stacked above or below an interface that is already watched, so frames would be counted twice; watch only one of them";
	return NULL;
}

/*
 * A fabric has a namespace for each switch, and one scenario must reach the ports of all. Return:
 * the only watched netdev that has this name, in whichever namespace, or NULL.
 */
static struct rf_tap *find_elsewhere(const char *name)
{
	struct rf_tap *tap, *found = NULL;

	list_for_each_entry(tap, &rf_taps, node) {
		if (!tap->watched || !tap->netdev || strcmp(tap->netdev->name, name))
			continue;
		if (found)
			return NULL;
		found = tap;
	}
	return found;
}

/*
 * An error points at the scan's word. The netdev is looked up under rf_control_lock, so if it is
 * being unregistered, the notifier has yet to run and will find the tap.
 */
static struct rf_tap *get_tap(struct rf_scan *scan, const char *name)
{
	struct net *net = current->nsproxy->net_ns;
	struct net_device *netdev = dev_get_by_name(net, name);
	const char *reason;
	struct rf_tap *tap;

	if (!netdev)
		return (net_eq(net, &init_net) ? find_elsewhere(name) : NULL) ?:
		       ERR_PTR(fail_no_netdev(scan));
	tap = rf_tap_find(netdev);
	reason = check_netdev(netdev, tap);
	if (reason) {
		rf_scan_fail(scan, "%s", reason);
		tap = ERR_PTR(-EOPNOTSUPP);
	} else if (!tap) {
		tap = rf_tap_open(netdev, true) ?: ERR_PTR(-ENOMEM);
	}
	dev_put(netdev);
	return tap;
}

/* Opens a tap on each netdev that the rule names. Call rf_watch_unclaim() even after a failure. */
int rf_watch_claim(struct rf_rule *rule, const char *line, struct rf_error *error)
{
	const struct rf_clause *clause = rf_selection_find(&rule->selection, RF_SEL_NETDEV, false);
	u32 i;

	for (i = 0; clause && i < clause->count; i++) {
		union rf_value *value = &rule->selection.values[clause->first + i];
		struct rf_scan scan = { .line = line, .word = value->name.word, .error = error };
		struct rf_tap *tap = get_tap(&scan, rf_value_name(&rule->selection, value));

		if (IS_ERR(tap))
			return PTR_ERR(tap);
		tap->rule_count++;
		value->name.tap_id = tap->id;
	}
	return 0;
}

void rf_watch_unclaim(const struct rf_rule *rule)
{
	const struct rf_clause *clause = rf_selection_find(&rule->selection, RF_SEL_NETDEV, false);
	struct rf_tap *tap;
	u32 i;

	lockdep_assert_held(&rf_control_lock);
	for (i = 0; clause && i < clause->count; i++)
		list_for_each_entry(tap, &rf_taps, node)
			if (tap->id == rule->selection.values[clause->first + i].name.tap_id)
				tap->rule_count--;
}

/* The scan's word names the netdev. The setting takes effect in rf_watch_end_change(). */
int rf_watch_set(struct rf_scan *scan, bool wanted)
{
	char name[IFNAMSIZ] = "";
	struct rf_tap *tap;

	if (scan->word.len < IFNAMSIZ)
		memcpy(name, rf_scan_text(scan), scan->word.len);
	tap = get_tap(scan, name);
	if (IS_ERR(tap))
		return PTR_ERR(tap);
	if (!wanted && !tap->watched_next) {
		rf_scan_fail(scan, "%s", tap->rule_count ?
			     "is watched only because a rule names it; delete that rule to stop watching it" :
			     "is not being watched");
		return -ENOENT;
	}
	tap->watched_next = wanted;
	return 0;
}

/* Commits or undoes the "watch" and "unwatch" commands, and closes the taps that are unused. */
void rf_watch_end_change(bool commit)
{
	struct rf_tap *tap, *next;

	lockdep_assert_held(&rf_control_lock);
	list_for_each_entry_safe(tap, next, &rf_taps, node) {
		tap->watched = tap->netdev && (commit ? tap->watched_next : tap->watched);
		tap->watched_next = tap->watched;
		if (!tap->in_line || tap->watched || tap->rule_count)
			continue;
		rf_tap_wait_for_release(tap);
		rf_tap_close(tap);
	}
}

/* Call this after the last rule has been deleted. */
void rf_watch_close_all(void)
{
	struct rf_tap *tap;

	mutex_lock(&rf_control_lock);
	list_for_each_entry(tap, &rf_taps, node)
		tap->watched_next = false;
	rf_watch_end_change(true);
	mutex_unlock(&rf_control_lock);
}
