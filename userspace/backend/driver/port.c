// SPDX-License-Identifier: GPL-2.0
/* The counters of ports and devices come from sysfs and ethtool. An unreadable one is left out. */
#include <dirent.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "driver.h"

/* ethtool writes as many counters as the driver has at that time, and a new queue adds some. */
#define ETHTOOL_HEADROOM 4096

static int is_named(const struct dirent *entry)
{
	return *entry->d_name != '.';
}

static void add_dir(struct raw_counters *counters, const char *source, const char *path)
{
	struct dirent **entries = NULL;
	int count = scandir(path, &entries, NULL, alphasort), i;

	for (i = 0; i < count; i++) {
		if (entries[i]->d_type != DT_DIR)
			raw_counters_add(counters,
					 format_string("%s/%s", source, entries[i]->d_name),
					 format_string("%s/%s", path, entries[i]->d_name), 0);
		free(entries[i]);
	}
	free(entries);
}

static bool ethtool(const char *netdev, void *command)
{
	struct ifreq request = { .ifr_data = command };
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), err;

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", netdev);
	err = ioctl(fd, SIOCETHTOOL, &request);
	close(fd);
	return !err;
}

static void add_ethtool(struct raw_counters *counters, const char *netdev)
{
	struct ethtool_drvinfo info = { .cmd = ETHTOOL_GDRVINFO };
	struct ethtool_gstrings *names;
	struct ethtool_stats *stats;
	size_t room, i;

	if (!ethtool(netdev, &info) || !info.n_stats)
		return;
	room = 2 * (size_t)info.n_stats + ETHTOOL_HEADROOM;
	names = checked(malloc(sizeof(*names) + room * ETH_GSTRING_LEN));
	stats = checked(malloc(sizeof(*stats) + room * sizeof(*stats->data)));
	*names = (struct ethtool_gstrings){ ETHTOOL_GSTRINGS, ETH_SS_STATS, info.n_stats };
	*stats = (struct ethtool_stats){ ETHTOOL_GSTATS, info.n_stats };
	if (ethtool(netdev, names) && ethtool(netdev, stats) && names->len == stats->n_stats)
		for (i = 0; i < names->len; i++)
			raw_counters_add(counters,
					 format_string("ethtool/%.*s", ETH_GSTRING_LEN,
						       names->data + i * ETH_GSTRING_LEN),
					 NULL, stats->data[i]);
	free(names);
	free(stats);
}

/* A RoCE port's first GID is that of the interface itself, not of a VLAN on it. */
static void add_netdev(struct raw_counters *counters, const char *port)
{
	char netdev[IFNAMSIZ];

	if (!sysfs_read(temp_format("%s/gid_attrs/ndevs/0", port), netdev, sizeof(netdev)))
		return;
	/* If it is in another namespace, ethtool would make the kernel run modprobe, twice. */
	if (access(temp_format("/sys/class/net/%s", netdev), F_OK))
		return;
	add_dir(counters, "netdev", temp_format("/sys/class/net/%s", netdev));
	add_dir(counters, "netdev", temp_format("/sys/class/net/%s/statistics", netdev));
	add_ethtool(counters, netdev);
}

static void add_port(struct qp_list *list, const char *device, const char *port)
{
	struct raw_counters counters = {};

	add_dir(&counters, "hw_counters", temp_format("%s/hw_counters", port));
	add_dir(&counters, "counters", temp_format("%s/counters", port));
	add_netdev(&counters, port);
	driver_add_set(list, format_string("%s%s", device, strrchr(port, '/')), &counters);
}

/*
 * The last @ports sets of @list are the device's ports. A device's own counters give only the
 * figures that no port has, because mlx4 counts the same events in both places.
 */
static void add_device_counters(struct qp_list *list, const char *device, size_t ports)
{
	struct qp_record *first = list->sets + list->set_count - ports;
	struct qp_record of_ports = {}, own = { .from_driver = true, .scope = SCOPE_DEVICE };
	struct raw_counters counters = {};
	bool any = false;
	int figure;

	add_dir(&counters, "hw_counters", temp_format(DEVICES "%s/hw_counters", device));
	array_for_each(port, first, ports)
		qp_add(&of_ports, port, false);
	/* What a device with one port counts is that port's. */
	if (ports == 1)
		set_add_figures(first, &counters);
	else
		set_add_figures(&own, &counters);
	raw_counters_free(&counters);
	for (figure = 0; figure < QP_FIGURES; figure++) {
		if (qp_measured(&of_ports, figure))
			qp_clear_figure(&own, figure);
		any |= qp_measured(&own, figure);
	}
	if (!any)
		return;
	own.link = checked(strdup(device));
	*array_append(list->sets, list->set_count) = own;
}

static void add_device(struct qp_list *list, const char *device)
{
	char *path = format_string(DEVICES "%s/ports", device);
	struct dirent **ports = NULL;
	int count = scandir(path, &ports, is_named, versionsort), i;

	for (i = 0; i < count; i++) {
		char *port = format_string("%s/%s", path, ports[i]->d_name);

		add_port(list, device, port);
		free(port);
		free(ports[i]);
	}
	if (count > 0)
		add_device_counters(list, device, count);
	free(ports);
	free(path);
}

/* This adds a set for each port, and for each device that counts for several ports together. */
void driver_list_ports(struct qp_list *list)
{
	struct dirent **devices = NULL;
	int count = scandir(DEVICES, &devices, is_named, alphasort), i;

	for (i = 0; i < count; i++) {
		add_device(list, devices[i]->d_name);
		free(devices[i]);
	}
	free(devices);
}
