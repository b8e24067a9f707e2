# SPDX-License-Identifier: GPL-2.0
"""
This module makes and removes a fabric's namespaces, netdevs, routes and rxe devices.

rxe works only in the initial namespace, so every host's address is local to the guest. A policy
rule for each source address sends that host's packets to its switch instead of through lo. Each
switch is a router in a namespace of its own. All neighbours are permanent, so nothing but the
users' traffic crosses a link, and no port needs an address.
"""

import contextlib
import ctypes
import json
import os
import subprocess
from typing import Iterable, Iterator

from .model import Fabric, Port, Rail, Refusal

CLONE_NEWNET = 0x40000000
# Each address family has its prefix length, and the address that stands for any next hop.
FAMILIES = {4: (24, '169.254.0.1'), 6: (64, 'fe80::1')}
# The hosts' rules come after those of topology.sh, and before its rule for local addresses.
RULE_PREFERENCE = 20
# Deleting a group of netdevs waits for RCU once, and not once for each.
NETDEV_GROUP = 4791
HOSTS_MARK = '# fabric'


@contextlib.contextmanager
def inside(switch: str) -> Iterator[None]:
    """Unlike "ip netns exec", this keeps debugfs mounted."""
    def enter(descriptor: int) -> None:
        if ctypes.CDLL(None, use_errno=True).setns(descriptor, CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), switch)

    with open('/proc/self/ns/net') as ours, open(f'/run/netns/{switch}') as theirs:
        enter(theirs.fileno())
        try:
            yield
        finally:
            enter(ours.fileno())


def batch(program: str, lines: Iterable[str], force: bool = False) -> str:
    done = subprocess.run([*program.split(), *['-force'] * force, '-b', '-'], text=True,
                          input=''.join(f'{line}\n' for line in lines), capture_output=True)
    if done.returncode and not force:
        raise Refusal(f'{program} failed: {done.stderr.strip()}')
    return done.stdout


def sysctl(name: str, value: int) -> None:
    with open(f'/proc/sys/net/{name}', 'w') as file:
        file.write(str(value))


def kernel_has_ecmp() -> bool:
    return os.path.exists('/proc/sys/net/ipv4/fib_multipath_hash_policy')


def table_of(rail: Rail, host: str) -> int:
    return 1000 * rail.number + list(rail.hosts).index(host) + 1


def policy_rules(rail: Rail, family: int) -> Iterator[str]:
    subnet = f'to {rail.prefix(family)}0/{FAMILIES[family][0]}'
    for host, port in rail.hosts.items():
        lookup = f'{subnet} lookup {table_of(rail, host)}'
        yield f'pref {RULE_PREFERENCE} iif lo from {rail.address(host, family)} {lookup}'
        # The CM checks a request with a look-up that has this netdev, and no input interface.
        yield f'pref {RULE_PREFERENCE} oif {port.netdev} {lookup}'
    yield f'pref {RULE_PREFERENCE + 1} iif lo {subnet} lookup {1000 * rail.number}'


def add_cables(rail: Rail) -> Iterator[str]:
    def end(port: Port) -> str:
        place = f' netns {port.node}' if port.node in rail.switches else ''
        return f'name {port.netdev} address {rail.mac(port)} group {NETDEV_GROUP}{place}'

    yield from (f'netns add {switch}' for switch in rail.switches)
    for port in rail.ports:
        if port.peer in rail.hosts or port.node < port.peer:
            yield f'link add {end(port)} type veth peer {end(port.other_end)}'


def bring_up(rail: Rail, port: Port, family: int) -> Iterator[str]:
    yield f'link set {port.netdev} up'
    yield (f'neighbour add {FAMILIES[family][1]} lladdr {rail.mac(port.other_end)} '
           f'dev {port.netdev}')


def next_hop(netdev: str, family: int) -> str:
    return f'via {FAMILIES[family][1]} dev {netdev}{" onlink" if family == 4 else ""}'


def configure_hosts(rail: Rail, family: int) -> Iterator[str]:
    for host, port in rail.hosts.items():
        address, table = rail.address(host, family), table_of(rail, host)
        yield from bring_up(rail, port, family)
        yield (f'address add {address}/{FAMILIES[family][0]} dev {port.netdev}'
               f'{" nodad" if family == 6 else ""}')
        yield f'route add default {next_hop(port.netdev, family)} table {table}'
        yield f'route add local {address} dev {port.netdev} table {table}'
    # A client that names no source would otherwise be given the server's, and bypass the fabric.
    for host in rail.hosts:
        client = next(other for other in rail.hosts if other != host)
        yield (f'route add {rail.address(host, family)} table {1000 * rail.number} '
               f'{next_hop(rail.hosts[client].netdev, family)} src {rail.address(client, family)}')
    yield from (f'rule add {rule}' for rule in policy_rules(rail, family))


def configure_switch(rail: Rail, switch: str, family: int) -> Iterator[str]:
    # The kernel refuses every gateway in a namespace that has no local address at all.
    yield 'link set lo up'
    for port in rail.ports_of(switch):
        yield from bring_up(rail, port, family)
    for host in rail.hosts:
        hops = [next_hop(f'{switch}-{hop}', family) for hop in rail.routes[switch, host]]
        # A kernel without ECMP refuses the word "nexthop", even for a single hop.
        route = hops[0] if len(hops) == 1 else ' '.join(f'nexthop {hop}' for hop in hops)
        yield f'route add {rail.address(host, family)} {route}'


def make_router(rail: Rail, switch: str) -> None:
    sysctl('ipv4/ip_forward', 1)
    sysctl('ipv6/conf/all/forwarding', 1)
    for port in rail.ports_of(switch):
        sysctl(f'ipv6/conf/{port.netdev}/accept_dad', 0)
    if rail.has_ecmp:
        for family in FAMILIES:
            sysctl(f'ipv{family}/fib_multipath_hash_policy', 1)
    for family in FAMILIES:
        batch(f'ip -{family}', configure_switch(rail, switch, family))


def write_host_names(rails: list[Rail]) -> None:
    with open('/etc/hosts', 'a+') as file:
        file.seek(0)
        kept = [line for line in file.read().splitlines() if not line.endswith(HOSTS_MARK)]
        ours = [f'{rail.address(host, 4)} {host} {HOSTS_MARK}'
                for rail in rails for host in rail.hosts]
        file.truncate(0)
        file.write(''.join(f'{line}\n' for line in kept + ours))


def claims(rails: list[Rail]) -> dict[str, str]:
    """Maps the file that shows a name to be in use to the thing that has the name."""
    return {**{f'/run/netns/{switch}': f'a network namespace named {switch}'
               for rail in rails for switch in rail.switches},
            **{f'/sys/class/infiniband/{host}': f'an RDMA device named {host}'
               for rail in rails for host in rail.hosts}}


def check_names_are_free(wanted: list[Rail], replaced: list[Rail]) -> None:
    for file, owner in claims(wanted).items():
        if os.path.exists(file) and file not in claims(replaced):
            raise Refusal(f'there is already {owner}')


def check_is_unused(fabric: Fabric) -> None:
    """rxe cannot take a device away from a process, so deleting it would wait for ever."""
    for pd in json.loads(batch('rdma -j', ['resource show pd'])):
        if 'pid' in pd and any(pd['ifname'] in rail.hosts for rail in fabric.rails):
            raise Refusal(f'process {pd["pid"]} still uses {pd["ifname"]}; end it first')


def create(fabric: Fabric) -> None:
    for rail in fabric.rails:
        batch('ip', add_cables(rail))
        for switch in rail.switches:
            with inside(switch):
                make_router(rail, switch)
        for family in FAMILIES:
            batch(f'ip -{family}', configure_hosts(rail, family))
        batch('rdma', (f'link add {host} type rxe netdev {port.netdev}'
                       for host, port in rail.hosts.items()))
    write_host_names(fabric.rails)


def remove(fabric: Fabric) -> None:
    """Removes as much as there is, because create() may have failed half way."""
    delete_netdevs = [f'link del group {NETDEV_GROUP}']
    write_host_names([])
    for rail in fabric.rails:
        batch('rdma', (f'link delete {host}' for host in rail.hosts), force=True)
        for family in FAMILIES:
            batch(f'ip -{family}', (f'rule del {rule}' for rule in policy_rules(rail, family)),
                  force=True)
    batch('ip', delete_netdevs, force=True)
    for rail in fabric.rails:
        # A namespace goes in the background, and its ports' names must be free before that.
        for switch in rail.switches[1:]:
            batch(f'ip -n {switch}', delete_netdevs, force=True)
        batch('ip', (f'netns del {switch}' for switch in rail.switches), force=True)


def path(rail: Rail, source: str, destination: str, sport: int, family: int) -> list[str]:
    """Asks each switch's kernel where it sends a RoCE packet. Returns the ports on the way."""
    port, ports = rail.hosts[source], []
    while port.peer != destination:
        [route] = json.loads(batch(f'ip -j -n {port.peer}', [
            f'route get {rail.address(destination, family)} from {rail.address(source, family)} '
            f'iif {port.other_end.netdev} ipproto udp sport {sport} dport 4791']))
        port = next(each for each in rail.ports if each.netdev == route['dev'])
        ports.append(port.netdev)
    return ports
