# SPDX-License-Identifier: GPL-2.0
"""This module describes one rail of a fabric: its names, its addresses and its routes."""

import itertools
from typing import Iterator, NamedTuple


class Refusal(Exception):
    """The message tells the user why nothing was done."""


class Port(NamedTuple):
    """This is one end of a link. Its settings are the words of a "rate" rule."""

    node: str
    peer: str
    settings: str

    @property
    def netdev(self) -> str:
        return f'{self.node}-{self.peer}'

    @property
    def other_end(self) -> 'Port':
        return Port(self.peer, self.node, self.settings)

    @property
    def rate(self) -> str:
        words = self.settings.split()
        return words[words.index('rate') + 1]


def name_on_rail(name: str, rail: int) -> str:
    return name if rail == 1 else f'{name}b'


class Rail:
    def __init__(self, number: int = 1) -> None:
        self.number = number
        self.switches: list[str] = []
        self.hosts: dict[str, Port] = {}
        # These are the switches' ports. A host's own end of its link is in self.hosts.
        self.ports: list[Port] = []
        # This maps a switch and a destination host to the next hops.
        self.routes: dict[tuple[str, str], list[str]] = {}

    def address(self, host: str, family: int) -> str:
        return f'{self.prefix(family)}{list(self.hosts).index(host) + 1}'

    def prefix(self, family: int) -> str:
        return f'10.{self.number}.0.' if family == 4 else f'2001:db8:{self.number}::'

    def mac(self, port: Port) -> str:
        nodes = [*self.hosts, *self.switches]
        node, peer = nodes.index(port.node) + 1, nodes.index(port.peer) + 1
        return f'02:00:00:{self.number:02x}:{node:02x}:{peer:02x}'

    def ports_of(self, switch: str) -> list[Port]:
        return [port for port in self.ports if port.node == switch]

    def peers_of(self, switch: str) -> list[str]:
        return [port.peer for port in self.ports_of(switch)]

    def shortest_routes(self, host: str) -> Iterator[tuple[str, list[str]]]:
        """Yields each switch that can reach the host, with all its next hops of the least cost."""
        nearer, left = [host], list(self.switches)
        while nearer:
            hops = {switch: [peer for peer in self.peers_of(switch) if peer in nearer]
                    for switch in left}
            nearer = [switch for switch in left if hops[switch]]
            left = [switch for switch in left if not hops[switch]]
            yield from ((switch, hops[switch]) for switch in nearer)

    def find_loop(self, host: str) -> list[str]:
        """Returns the switches of a loop in the routes to the host, if there is one."""
        safe = {host}
        while more := {switch for switch in self.switches if switch not in safe and
                       safe.issuperset(self.routes[switch, host])}:
            safe |= more
        path = [switch for switch in self.switches if switch not in safe][:1]
        while path and path[-1] not in path[:-1]:
            path.append(next(hop for hop in self.routes[path[-1], host] if hop not in safe))
        return list(itertools.dropwhile(lambda switch: switch != path[-1], path))

    @property
    def has_ecmp(self) -> bool:
        return any(len(hops) > 1 for hops in self.routes.values())

    def copy(self, number: int) -> 'Rail':
        def rename(name: str) -> str:
            return name_on_rail(name, number)

        def move(port: Port) -> Port:
            return Port(rename(port.node), rename(port.peer), port.settings)

        rail = Rail(number)
        rail.switches = list(map(rename, self.switches))
        rail.hosts = {rename(host): move(port) for host, port in self.hosts.items()}
        rail.ports = list(map(move, self.ports))
        rail.routes = {(rename(switch), rename(host)): list(map(rename, hops))
                       for (switch, host), hops in self.routes.items()}
        return rail


class Fabric(NamedTuple):
    name: str
    # This is the hosts' profile, or "none".
    nic: str
    rails: list[Rail]

    @property
    def netdevs(self) -> set[str]:
        return {port.netdev for rail in self.rails for port in rail.ports}
