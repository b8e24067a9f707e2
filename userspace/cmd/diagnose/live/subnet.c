// SPDX-License-Identifier: GPL-2.0
/*
 * This file looks at the subnets of the host's interfaces. By default Linux answers an ARP request
 * for any of its addresses on every interface. RoCE needs the packet to arrive at the right NIC.
 */
#include <arpa/inet.h>
#include <ifaddrs.h>

#include "state.h"
#include "util/address.h"

/* This is an address of an interface. @bits counts as for IPv6. */
struct subnet {
	char netdev[IFNAMSIZ];
	struct rf_addr addr;
	u32 bits;
};

struct subnets {
	struct subnet *list;
	size_t count;
};

static const struct subnets *subnets_get(void)
{
	static struct subnets subnets;
	struct ifaddrs *all;

	if (subnets.count || getifaddrs(&all))
		return &subnets;
	for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
		struct subnet subnet = {};
		struct rf_addr mask;

		if (!(each->ifa_flags & IFF_UP) ||
		    !address_to_ip(each->ifa_addr, &subnet.addr) ||
		    !address_to_ip(each->ifa_netmask, &mask))
			continue;
		if (each->ifa_addr->sa_family == AF_INET)
			memset(&mask, 0xff, RF_ADDR_V4_OFFSET);
		array_for_all(word, mask.words)
			subnet.bits += __builtin_popcount(*word);
		/* An address may have a label such as "eth0:1". */
		snprintf(subnet.netdev, sizeof(subnet.netdev), "%.*s",
			 (int)strcspn(each->ifa_name, ":"), each->ifa_name);
		*array_append(subnets.list, subnets.count) = subnet;
	}
	freeifaddrs(all);
	return &subnets;
}

/* Return: false only if the interface has subnets, and @addr is in none of them. */
bool netdev_reaches(const char *netdev, const struct rf_addr *addr)
{
	const struct subnets *subnets = subnets_get();
	bool known = false;

	array_for_each(subnet, subnets->list, subnets->count) {
		if (strcmp(subnet->netdev, netdev))
			continue;
		if (rf_addr_in_prefix(addr, &subnet->addr, subnet->bits))
			return true;
		known = true;
	}
	return !known;
}

static bool has_setting(const char *netdev, const char *name)
{
	char line[16];

	return !sysfs_read(temp_format("/proc/sys/net/ipv4/conf/%s/%s", netdev, name), line,
			   sizeof(line)) || *line != '0';
}

static const char *netdev_text(const char *netdev, const char *attribute)
{
	char line[32] = "";

	sysfs_read(temp_format("/sys/class/net/%s/%s", netdev, attribute), line, sizeof(line));
	return temp_format("%s", line);
}

/* Each VRF has addresses of its own, and an interface answers only for those of its VRF. */
static bool answers_for(const struct subnet *other, const struct subnet *own)
{
	return strcmp(other->netdev, own->netdev) && rf_addr_is_v4(&other->addr) &&
	       rf_addr_in_prefix(&other->addr, &own->addr, own->bits) && own->bits < 128 &&
	       !strcmp(netdev_text(other->netdev, "type"), netdev_text(own->netdev, "type")) &&
	       !strcmp(netdev_text(other->netdev, "master/ifindex"),
		       netdev_text(own->netdev, "master/ifindex")) &&
	       !has_setting("all", "arp_ignore") && !has_setting(other->netdev, "arp_ignore") &&
	       !has_setting("all", "arp_filter") && !has_setting(other->netdev, "arp_filter");
}

static void add_finding(struct host_state *host, const struct port *port, const struct subnet *own,
			const struct subnet *other)
{
	char *ours = escaped(own->netdev), *theirs = escaped(other->netdev);
	struct finding *finding;

	finding = finding_of_subject(host->report, CAUSE_ARP_FLUX, "exposed address",
				     "interfaces that share a subnet");
	finding_add_evidence(finding, "%s may answer for %s, which belongs to %s (%s).", theirs,
			     addr_text(&own->addr), ours, port->name);
	if (finding->count == 1) {
		finding_set_verdict(finding, "%s and %s are in one subnet with arp_ignore 0, so either may answer an ARP request for %s. A peer that learns the wrong MAC address can ping it, but its RDMA packets are dropped.",
				    ours, theirs, addr_text(&own->addr));
		finding_add_advice(finding, "To see whether it has happened, run 'ip neigh show %s' on a peer. The MAC address must be %s.",
				   addr_text(&own->addr), netdev_text(own->netdev, "address"));
		finding_add_advice(finding, "Run 'sysctl -w net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2', give each interface its own routing table, and flush the peers' ARP caches. Or give each NIC its own subnet.");
		finding_blame_host(finding, NULL);
	}
	free(ours);
	free(theirs);
}

/* The damage is in the peers' ARP caches, which cannot be seen. So this explains no symptom. */
void arp_explain(struct host_state *host)
{
	const struct subnets *subnets = subnets_get();

	for_each_port(port, host) {
		if (!port->ethernet || !port_is_selected(host, port))
			continue;
		array_for_each(own, subnets->list, subnets->count) {
			if (!rf_addr_is_v4(&own->addr) || !port_find_gid(port, &own->addr))
				continue;
			array_for_each(other, subnets->list, subnets->count)
				if (answers_for(other, own)) {
					add_finding(host, port, own, other);
					break;
				}
		}
	}
}
