// SPDX-License-Identifier: GPL-2.0
/* Which netdevs are watched in line: those that a rule names, and those asked for. */
#include <linux/if_arp.h>
#include <linux/nsproxy.h>
#include <linux/sched.h>

#include "common/global.h"
#include "inline.h"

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

static const char *why_not_watch(struct net_device *netdev, const struct rf_tap *tap)
{
	if (tap)
		return tap->in_line ? NULL :
			"carries a Soft-RoCE device, whose QPs are counted already: select them with 'link'";
	if (netif_is_bridge_master(netdev))
		return "is a bridge, which the frames that it forwards do not enter: name its ports";
	if (netdev->type != ARPHRD_ETHER)
		return "is not an Ethernet interface";
	if (is_stacked_with_watched(netdev))
		return "lies above or below an interface that is watched already, so its frames would count twice";
	return NULL;
}

/*
 * The scan's word is what an error blames. The netdev is looked up under
 * rf_control_lock, so if it is leaving, the notifier has yet to come for its tap.
 */
static struct rf_tap *watch(struct rf_scan *scan, const char *name)
{
	struct net_device *netdev = dev_get_by_name(current->nsproxy->net_ns, name);
	const char *why_not;
	struct rf_tap *tap;

	if (!netdev)
		return ERR_PTR(fail_no_netdev(scan));
	tap = rf_tap_find(netdev);
	why_not = why_not_watch(netdev, tap);
	if (why_not) {
		rf_scan_fail(scan, "%s", why_not);
		tap = ERR_PTR(-EOPNOTSUPP);
	} else if (!tap) {
		tap = rf_tap_open(netdev, true) ?: ERR_PTR(-ENOMEM);
	}
	dev_put(netdev);
	return tap;
}

/* Gives the rule's netdevs their taps. Even on failure, rf_netdevs_unclaim() must follow. */
int rf_netdevs_claim(struct rf_rule *rule, const char *line, struct rf_error *error)
{
	const struct rf_clause *clause = rf_selection_find(&rule->selection, RF_SEL_NETDEV, false);
	u32 i;

	for (i = 0; clause && i < clause->count; i++) {
		union rf_value *value = &rule->selection.values[clause->first + i];
		struct rf_scan scan = { .line = line, .word = value->name.word, .error = error };
		struct rf_tap *tap = watch(&scan, rf_value_name(&rule->selection, value));

		if (IS_ERR(tap))
			return PTR_ERR(tap);
		tap->rules++;
		value->name.tap_id = tap->id;
	}
	return 0;
}

void rf_netdevs_unclaim(const struct rf_rule *rule)
{
	const struct rf_clause *clause = rf_selection_find(&rule->selection, RF_SEL_NETDEV, false);
	struct rf_tap *tap;
	u32 i;

	for (i = 0; clause && i < clause->count; i++)
		list_for_each_entry(tap, &rf_taps, node)
			if (tap->id == rule->selection.values[clause->first + i].name.tap_id)
				tap->rules--;
}

/* For the netdev that the scan's word names. It takes effect with rf_netdevs_settle(). */
int rf_netdevs_ask(struct rf_scan *scan, bool wanted)
{
	char name[IFNAMSIZ] = "";
	struct rf_tap *tap;

	if (scan->word.len < IFNAMSIZ)
		memcpy(name, rf_scan_text(scan), scan->word.len);
	tap = watch(scan, name);
	if (IS_ERR(tap))
		return PTR_ERR(tap);
	if (!wanted && !tap->asked_next) {
		rf_scan_fail(scan, "%s", tap->rules ?
			     "was not added: it is watched for as long as a rule names it" :
			     "is not being watched");
		return -ENOENT;
	}
	tap->asked_next = wanted;
	return 0;
}

/* Ends a change to the rules or to what is asked for, and closes the taps that it left unused. */
void rf_netdevs_settle(bool commit)
{
	struct rf_tap *tap, *next;

	lockdep_assert_held(&rf_control_lock);
	list_for_each_entry_safe(tap, next, &rf_taps, node) {
		tap->asked = tap->netdev && (commit ? tap->asked_next : tap->asked);
		tap->asked_next = tap->asked;
		if (!tap->in_line || tap->asked || tap->rules)
			continue;
		rf_tap_wait_for_release(tap);
		rf_tap_close(tap);
	}
}

/* After the last rule. */
void rf_netdevs_close_all(void)
{
	struct rf_tap *tap;

	mutex_lock(&rf_control_lock);
	list_for_each_entry(tap, &rf_taps, node)
		tap->asked_next = false;
	rf_netdevs_settle(true);
	mutex_unlock(&rf_control_lock);
}
