# SPDX-License-Identifier: GPL-2.0
"""Builds hosts and switches inside the lab's guest. See Documentation/lab.md."""

import argparse
import json
import os
import sys

from . import network, rules
from .model import Fabric, Refusal
from .parse import NICS, parse, read, shipped

# This holds the arguments of parse() for the fabric that is up.
STATE = '/run/fabric.json'
NO_ECMP = ('has several paths to a host, and this kernel has no ECMP (CONFIG_IP_ROUTE_MULTIPATH); '
           "use another kernel, or choose one path with 'route' lines")


def current() -> Fabric:
    if not os.path.exists(STATE):
        raise Refusal("no fabric is up; try 'fabric up incast'")
    with open(STATE) as file:
        name, text, nic, rails = json.load(file)
    return parse(name, text, nic, rails, is_new=False)


def check(options: argparse.Namespace) -> None:
    text = read(options.fabric)
    fabric = parse(options.fabric, text, options.nic, options.rails)
    if options.no_ecmp and fabric.rails[0].has_ecmp:
        raise Refusal(f'{fabric.name} {NO_ECMP}')
    if options.save:
        with open(options.save, 'w') as file:
            json.dump([options.fabric, text, options.nic, options.rails], file)


def take_down(fabric: Fabric) -> None:
    network.check_is_unused(fabric)
    rules.remove(fabric)
    network.remove(fabric)
    os.remove(STATE)


def up(options: argparse.Namespace) -> None:
    if options.saved:
        with open(options.fabric) as file:
            state = json.load(file)
    else:
        state = [options.fabric, read(options.fabric), options.nic, options.rails]
    fabric = parse(*state)
    if not os.path.exists('/run/lab/lab'):
        raise Refusal("a fabric can be built only in the single guest of 'rdmafault lab'")
    if fabric.rails[0].has_ecmp and not network.kernel_has_ecmp():
        raise Refusal(f'{fabric.name} {NO_ECMP}')
    rules.check_module()
    old = current() if os.path.exists(STATE) else None
    if old and options.keep and fabric.netdevs <= old.netdevs:
        if not rules.standing(old):
            rules.install(old)
        return
    network.check_names_are_free(fabric.rails, old.rails if old else [])
    if old:
        take_down(old)
    with open(STATE, 'w') as file:
        json.dump(state, file)
    try:
        network.create(fabric)
        rules.install(fabric)
    except (Refusal, OSError):
        take_down(fabric)
        raise


def down(_: argparse.Namespace) -> None:
    if os.path.exists(STATE):
        take_down(current())


def restore(_: argparse.Namespace) -> None:
    fabric = current()
    rules.check_module()
    rules.install(fabric)


def print_table(*rows: tuple[str, ...]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        print('  '.join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip())


def show(options: argparse.Namespace) -> None:
    if options.fabric:
        print(read(options.fabric), end='')
        return
    fabric = current()
    print_table(('HOST', 'NETDEV', 'IPV4', 'IPV6', 'NIC'), *(
        (host, port.netdev, rail.address(host, 4), rail.address(host, 6),
         f'{fabric.nic} rate {port.rate}' if fabric.nic != 'none' else 'none')
        for rail in fabric.rails for host, port in rail.hosts.items()))
    print()
    print_table(('PORT', 'LEADS TO', 'SETTINGS'), *(
        (port.netdev, ','.join(host for host in rail.hosts
                               if port.peer in rail.routes[switch, host]) or '-', port.settings)
        for rail in fabric.rails for switch in rail.switches for port in rail.ports_of(switch)))


def path(options: argparse.Namespace) -> None:
    ends = options.source, options.destination
    rails = [rail for rail in current().rails if all(end in rail.hosts for end in ends)]
    if not rails or options.source == options.destination:
        raise Refusal("name two hosts of one rail; 'fabric show' lists them")
    if not all(0 < sport < 65536 for sport in options.sport):
        raise Refusal('a UDP port is a number from 1 to 65535')
    for sport in options.sport:
        print(sport, *network.path(rails[0], *ends, sport, options.family))


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog='fabric', description=__doc__)
    commands = parser.add_subparsers(required=True, metavar='COMMAND')
    summaries = {
        up: 'build a fabric, in place of the one that is up',
        down: 'remove the fabric',
        show: 'list the hosts and ports that are up, or print the file of a fabric',
        path: 'print the switch ports through which a RoCE packet leaves',
        restore: "add the ports' rules and the hosts' profiles again, as after 'rule flush'",
        check: 'check a file, and build nothing',
    }
    parsers = {run: commands.add_parser(run.__name__, help=summary, description=summary)
               for run, summary in summaries.items()}
    for run, command in parsers.items():
        command.set_defaults(run=run)
    for command in parsers[up], parsers[check]:
        command.add_argument('fabric', metavar='NAME|FILE', help=', '.join(shipped()))
        command.add_argument('--nic', choices=NICS, help="the hosts' profile, for the file's own")
        command.add_argument('--rails', type=int, choices=(1, 2), default=1,
                             help='with 2, each host has a second NIC, on a copy of the fabric')
    parsers[up].add_argument('--keep', action='store_true',
                             help='keep the fabric that is up, if it has all the ports of this one')
    # With these three, lab.sh checks a file on the host and hands it to the guest.
    parsers[check].add_argument('--no-ecmp', action='store_true', help=argparse.SUPPRESS)
    parsers[check].add_argument('--save', help=argparse.SUPPRESS)
    parsers[up].add_argument('--saved', action='store_true', help=argparse.SUPPRESS)
    parsers[show].add_argument('fabric', metavar='NAME', nargs='?', choices=shipped())
    parsers[path].add_argument('-6', dest='family', action='store_const', const=6, default=4,
                               help='for IPv6')
    parsers[path].add_argument('source', metavar='FROM')
    parsers[path].add_argument('destination', metavar='TO')
    parsers[path].add_argument('sport', metavar='SPORT', type=int, nargs='+',
                               help='the UDP source port')
    return parser


def main() -> None:
    options = make_parser().parse_args()
    os.environ['PATH'] += ':/usr/sbin:/sbin'
    try:
        options.run(options)
    except (Refusal, OSError) as error:
        sys.exit(f'fabric: {error}')


main()
