// SPDX-License-Identifier: GPL-2.0
/* The links and their addresses come from sysfs, which needs no provider, no module and no root. */
#include <glob.h>
#include <ifaddrs.h>
#include <linux/if_packet.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/in.h>
#include <unistd.h>

#include "check.h"
#include "util/address.h"

/* Addresses that share fewer bits than this are no sign of a common network. */
#define PREFIX_MIN 8
#define IB_SUBNET_BITS 64

/* Return: the attribute of the device, from temp_text(), or NULL. */
static __printf(2, 3) const char *attribute(const struct link *link, const char *format, ...)
{
	char line[128], *name;
	va_list args;
	bool found;

	va_start(args, format);
	name = vformat_string(format, args);
	va_end(args);
	found = sysfs_read(temp_format(DEVICES "%s/%s", link->device, name), line, sizeof(line));
	free(name);
	return found && *line ? temp_format("%s", line) : NULL;
}

static bool read_gid(const struct link *link, u32 index, struct rf_addr *gid)
{
	const char *text = attribute(link, "ports/%u/gids/%u", link->port, index);

	return text && rf_addr_parse(gid, text, strlen(text));
}

static void find_gids(struct link *link)
{
	struct gid gid = {};

	for (; read_gid(link, gid.index, &gid.addr); gid.index++) {
		const char *type, *netdev;

		/* An empty entry is zero, but InfiniBand's still has the subnet's prefix. */
		if (!gid.addr.words[2] && !gid.addr.words[3])
			continue;
		type = attribute(link, "ports/%u/gid_attrs/types/%u", link->port, gid.index);
		netdev = attribute(link, "ports/%u/gid_attrs/ndevs/%u", link->port, gid.index);
		gid.is_roce_v1 = link->transport == RDMAFAULT_TRANSPORT_ROCE &&
				 !(type && strstr(type, "v2"));
		gid.is_foreign = link->transport == RDMAFAULT_TRANSPORT_ROCE &&
				 !(netdev && if_nametoindex(netdev));
		*array_append(link->gids, link->gid_count) = gid;
	}
}

/* An iWARP port's GID is its MAC address. Only newer kernels also name the netdev. */
static bool is_netdev_of(const struct link *link, const char *name, const struct ifaddrs *all)
{
	const char *named = attribute(link, "ports/%u/gid_attrs/ndevs/0", link->port);
	struct rf_addr gid;

	if (named && !strcmp(named, name))
		return true;
	for (; all; all = all->ifa_next)
		if (all->ifa_addr && all->ifa_addr->sa_family == AF_PACKET &&
		    !strcmp(all->ifa_name, name))
			return read_gid(link, 0, &gid) &&
			       !memcmp(((struct sockaddr_ll *)all->ifa_addr)->sll_addr, &gid,
				       ETH_ALEN);
	return false;
}

static void find_ip_addresses(struct link *link)
{
	struct ifaddrs *all = NULL, *each;

	getifaddrs(&all);
	for (each = all; each; each = each->ifa_next) {
		const struct sockaddr_in6 *v6 = (void *)each->ifa_addr;
		struct gid gid = { .index = link->gid_count };

		/* A link-local address would need the peer's scope. */
		if (is_netdev_of(link, each->ifa_name, all) &&
		    address_to_ip(each->ifa_addr, &gid.addr) &&
		    !(v6->sin6_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr)))
			*array_append(link->gids, link->gid_count) = gid;
	}
	freeifaddrs(all);
}

static const char *why_unusable(const struct link *link)
{
	const char *state = attribute(link, "ports/%u/state", link->port) ?: "";

	if (strstr(state, "INIT") || strstr(state, "ARMED"))
		return "the port has a link, but no subnet manager has made it active";
	if (!strstr(state, "ACTIVE"))
		return "the port is down";
	if (!link->gid_count)
		return link->transport == RDMAFAULT_TRANSPORT_IWARP ?
		       "its network interface has no IP address" :
		       "the port has no GID; give its network interface an IP address";
	return NULL;
}

static struct link read_link(const char *path)
{
	const char *device = path + strlen(DEVICES);
	struct link link = {
		.device = format_string("%.*s", (int)strcspn(device, "/"), device),
		.port = strtoul(strrchr(path, '/') + 1, NULL, 10),
	};
	const char *layer = attribute(&link, "ports/%u/link_layer", link.port) ?: "";

	link.name = format_string("%s/%u", link.device, link.port);
	if (strstr(attribute(&link, "node_type") ?: "", "RNIC"))
		link.transport = RDMAFAULT_TRANSPORT_IWARP;
	else if (!strcmp(layer, "Ethernet"))
		link.transport = RDMAFAULT_TRANSPORT_ROCE;
	else if (!strcmp(layer, "InfiniBand"))
		link.transport = RDMAFAULT_TRANSPORT_IB;
	if (link.transport == RDMAFAULT_TRANSPORT_IWARP)
		find_ip_addresses(&link);
	else
		find_gids(&link);
	link.unusable = why_unusable(&link);
	return link;
}

struct links links_find(void)
{
	struct links links = {};
	glob_t ports = {};
	size_t i;

	glob(DEVICES "*/ports/[1-9]*", 0, NULL, &ports);
	for (i = 0; i < ports.gl_pathc; i++)
		*array_append(links.list, links.count) = read_link(ports.gl_pathv[i]);
	globfree(&ports);
	return links;
}

bool link_has_name(const struct link *link, const char *name)
{
	return !strcmp(name, link->name) || !strcmp(name, link->device);
}

static u32 common_prefix(const struct rf_addr *a, const struct rf_addr *b)
{
	u32 bits;

	for (bits = 8 * sizeof(*a); bits >= PREFIX_MIN; bits--)
		if (rf_addr_in_prefix(a, b, bits))
			return bits;
	return 0;
}

/*
 * A GID is judged by these, in order: it can be used from our namespace, it is RoCEv2, it is close
 * to @toward, it is IPv4, and it is not link-local.
 */
static u32 gid_score(const struct gid *gid, const struct rf_addr *toward)
{
	return !gid->is_foreign << 11 | !gid->is_roce_v1 << 10 |
	       (toward ? common_prefix(&gid->addr, toward) : 0) << 2 |
	       rf_addr_is_v4(&gid->addr) << 1 |
	       !IN6_IS_ADDR_LINKLOCAL((struct in6_addr *)&gid->addr);
}

/* The link must be usable. @toward may be NULL. */
struct place place_toward(const struct link *link, const struct rf_addr *toward)
{
	const struct gid *best = link->gids;

	array_for_each(gid, link->gids, link->gid_count)
		if (gid_score(gid, toward) > gid_score(best, toward))
			best = gid;
	return (struct place){ link, best };
}

/*
 * This finds the other end for @peer: the GID of its kind that is closest to its own. Among equals,
 * a link of the same name is likely to be on the same rail.
 *
 * Return: a place with no link if none fits.
 */
struct place place_for_peer(const struct links *links, const struct place *peer,
			    const char *excluded_device)
{
	struct place best = {};
	u32 best_score = 0;

	array_for_each(link, links->list, links->count) {
		if (link->unusable || link->transport != peer->link->transport ||
		    !strcmp(link->device, excluded_device ?: ""))
			continue;
		array_for_each(gid, link->gids, link->gid_count) {
			u32 bits = common_prefix(&gid->addr, &peer->gid->addr), score;

			if (gid->is_roce_v1 != peer->gid->is_roce_v1 ||
			    rf_addr_is_v4(&gid->addr) != rf_addr_is_v4(&peer->gid->addr))
				continue;
			if (link->transport == RDMAFAULT_TRANSPORT_IB)
				bits = min(bits, IB_SUBNET_BITS);
			score = 1 + (!gid->is_foreign << 9 | bits << 1 |
				     !strcmp(link->name, peer->link->name));
			if (score > best_score)
				best = (struct place){ link, gid };
			best_score = max(score, best_score);
		}
	}
	return best;
}

/* The software devices have no bus, and so no "driver" link. Only rxe has a "parent". */
static const char *driver_name(const struct link *link)
{
	char *path;

	if (attribute(link, "parent"))
		return "rdma_rxe";
	path = realpath(temp_format(DEVICES "%s/device/driver/module", link->device), NULL);
	if (path)
		return basename(temp_text(path));
	return link->transport == RDMAFAULT_TRANSPORT_IWARP ? "siw" : NULL;
}

/* These describe a model and its software. None may identify a machine, as node_desc would. */
void link_add_versions(json_object *object, const struct link *link)
{
	const char *driver = driver_name(link);
	char version[64];

	json_add_string(object, "driver", driver);
	json_add_string(object, "driver_version",
			driver && sysfs_read(temp_format("/sys/module/%s/version", driver), version,
					     sizeof(version)) ? version : NULL);
	json_add_string(object, "firmware", attribute(link, "fw_ver"));
	json_add_string(object, "pci_vendor", attribute(link, "device/vendor"));
	json_add_string(object, "pci_device", attribute(link, "device/device"));
	json_add_string(object, "rate", attribute(link, "ports/%u/rate", link->port));
}
