# SPDX-License-Identifier: GPL-2.0
"""This module reads a fabric's file, and refuses one that could not be built."""

import json
import os
import re
import subprocess
from typing import Callable, Optional

from .model import Fabric, Port, Rail, Refusal, name_on_rail

LAB = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
NICS = 'connectx6', 'none'
BYTES_MAX, HOSTS_MAX, SWITCHES_MAX, LINKS_MAX = 65536, 16, 16, 64
# Two names, the second rail's letters and a hyphen must fit into a netdev's 15 characters.
NAME = re.compile('[a-z][a-z0-9]{0,5}')
# The lab's own devices and namespace have these names.
RESERVED = re.compile(r'rxe\d|fabric')
PORT_WORDS = 'rate', 'buffer', 'ecn', 'mark', 'pfc', 'xon', 'watchdog'


def shipped() -> list[str]:
    return sorted(file.partition('.')[0] for file in os.listdir(f'{LAB}/fabrics'))


def read(name: str) -> str:
    """As with scenarios, a shipped fabric hides a file of the same name."""
    path = f'{LAB}/fabrics/{name.lower()}.fabric' if name.lower() in shipped() else name
    try:
        with open(path, encoding='utf-8-sig') as file:
            text = file.read(BYTES_MAX + 1)
    except UnicodeDecodeError:
        raise Refusal(f'{name} is not text in UTF-8') from None
    except OSError as error:
        raise Refusal(f'cannot read {name}: {error.strerror}; the fabrics that come with the lab '
                      f'are {", ".join(shipped())}') from None
    if len(text.encode()) > BYTES_MAX:
        raise Refusal(f'{name} is larger than the limit of {BYTES_MAX // 1024} KiB')
    return text


def quote(word: str) -> str:
    return ascii(word[:40])


class Parser:
    def __init__(self, name: str) -> None:
        self.name, self.line = name, 0
        self.rail = Rail()
        self.nic: Optional[str] = None
        self.default_settings = ''
        self.links = 0
        # These map a name, a port's settings and a route to the line that first has them.
        self.name_lines: dict[str, int] = {}
        self.settings_lines: dict[str, int] = {}
        self.route_lines: dict[tuple[str, str], int] = {}

    def error(self, message: str, line: int = 0) -> Refusal:
        return Refusal(f'{self.name}:{line or max(self.line, 1)}: {message}')

    def declare(self, name: str) -> None:
        if not NAME.fullmatch(name):
            raise self.error(f'{quote(name)} is not a name: write a letter and at most five more '
                             'letters or digits')
        if RESERVED.fullmatch(name):
            raise self.error(f"the name '{name}' belongs to the lab's own network")
        if name in self.name_lines:
            raise self.error(f"the name '{name}' is already used on line {self.name_lines[name]}")
        self.name_lines[name] = self.line

    def expect_switch(self, name: str) -> None:
        if name not in self.rail.switches:
            raise self.error(f"{quote(name)} is not a switch; a 'switch' line above must name it")

    def settings(self, words: list[str]) -> str:
        for word in words:
            if word not in PORT_WORDS and not re.fullmatch(r'[0-9.][a-z0-9.%]{0,30}', word):
                raise self.error(f'{quote(word)} is not a setting of a port or a value; the '
                                 f'settings are {", ".join(PORT_WORDS)}')
        if not words and not self.default_settings:
            raise self.error("this link needs 'rate RATE buffer BYTES', here or on a 'ports' line "
                             'above')
        if words and not {'rate', 'buffer'}.issubset(words):
            raise self.error("a port needs both 'rate RATE' and 'buffer BYTES'")
        settings = ' '.join(words) or self.default_settings
        self.settings_lines.setdefault(settings, self.line)
        return settings

    def add_link(self, switch: str, peer: str, words: list[str]) -> Port:
        self.expect_switch(switch)
        self.links += 1
        if self.links > LINKS_MAX:
            raise self.error(f'a fabric may have at most {LINKS_MAX} links')
        self.rail.ports.append(Port(switch, peer, self.settings(words)))
        return self.rail.ports[-1].other_end

    def parse_nic(self, words: list[str]) -> None:
        if len(words) > 1 or words[0] not in NICS:
            raise self.error(f"'nic' takes one word: {' or '.join(NICS)}")
        if self.nic:
            raise self.error("there is already a 'nic' line")
        self.nic = words[0]

    def parse_ports(self, words: list[str]) -> None:
        self.default_settings = self.settings(words)
        if len(self.settings_lines) > LINKS_MAX:
            raise self.error(f'a fabric may have at most {LINKS_MAX} different settings of ports')

    def parse_switch(self, words: list[str]) -> None:
        for name in words:
            self.declare(name)
            self.rail.switches.append(name)
            if len(self.rail.switches) > SWITCHES_MAX:
                raise self.error(f'a fabric may have at most {SWITCHES_MAX} switches')

    def parse_host(self, words: list[str]) -> None:
        host, switch, *settings = words
        self.declare(host)
        if len(self.rail.hosts) == HOSTS_MAX:
            raise self.error(f'a fabric may have at most {HOSTS_MAX} hosts')
        self.rail.hosts[host] = self.add_link(switch, host, settings)

    def parse_link(self, words: list[str]) -> None:
        one, other, *settings = words
        self.expect_switch(other)
        if one == other:
            raise self.error(f'a link cannot join {one} to itself')
        if other in self.rail.peers_of(one):
            raise self.error(f'{one} and {other} already have a link')
        self.rail.ports.append(self.add_link(one, other, settings))

    def parse_route(self, words: list[str]) -> None:
        switch, host, via, *hops = words
        self.expect_switch(switch)
        if host not in self.rail.hosts:
            raise self.error(f"{quote(host)} is not a host; a 'host' line above must name it")
        if via != 'via':
            raise self.error(f"'via' must follow the host, not {quote(via)}")
        for hop in hops:
            self.expect_switch(hop)
            if hop not in self.rail.peers_of(switch):
                raise self.error(f"no 'link' line above joins {switch} and {hop}")
        if (switch, host) in self.route_lines:
            raise self.error(f'line {self.route_lines[switch, host]} already has the route of '
                             f'{switch} to {host}')
        self.route_lines[switch, host] = self.line
        self.rail.routes[switch, host] = list(dict.fromkeys(hops))

    def parse_lines(self, text: str) -> None:
        # Each statement has its parser, the least number of words after it, and its form.
        statements: dict[str, tuple[Callable[[list[str]], None], int, str]] = {
            'nic': (self.parse_nic, 1, 'PROFILE'),
            'ports': (self.parse_ports, 1, 'rate RATE buffer BYTES ...'),
            'switch': (self.parse_switch, 1, 'NAME...'),
            'host': (self.parse_host, 2, 'NAME SWITCH [SETTINGS]'),
            'link': (self.parse_link, 2, 'SWITCH SWITCH [SETTINGS]'),
            'route': (self.parse_route, 4, 'SWITCH HOST via SWITCH...'),
        }
        lines = [(number, words) for number, line in enumerate(text.lower().split('\n'), 1)
                 if (words := line.partition('#')[0].split())]
        if not lines or lines[0][1] != ['fabric', '1']:
            raise self.error("the first statement must be 'fabric 1'", lines[0][0] if lines else 1)
        self.line = lines[0][0]
        for self.line, (keyword, *words) in lines[1:]:
            if keyword not in statements:
                raise self.error(f'{quote(keyword)} is not a statement; the statements are '
                                 f'{", ".join(statements)}')
            parse, least, form = statements[keyword]
            if len(words) < least:
                raise self.error(f"this line is incomplete; write '{keyword} {form}'")
            parse(words)

    def complete_routes(self) -> None:
        if len(self.rail.hosts) < 2:
            raise self.error('a fabric needs at least two hosts')
        for host in self.rail.hosts:
            shortest = dict(self.rail.shortest_routes(host))
            for switch in self.rail.switches:
                if switch not in shortest:
                    raise self.error(f'no links lead from {switch} to {host}',
                                     self.name_lines[switch])
                self.rail.routes.setdefault((switch, host), shortest[switch])
            if loop := self.rail.find_loop(host):
                raise self.error(f'the routes to {host} make a loop: {", ".join(loop)}',
                                 max(self.route_lines.get((switch, host), 0) for switch in loop))

    def check_second_rail(self) -> None:
        for name in self.name_lines:
            if (twin := name_on_rail(name, 2)) in self.name_lines:
                raise self.error(f"the second rail needs the name '{twin}' for its {name}",
                                 self.name_lines[twin])

    def check_settings(self) -> None:
        """The controller has the parser of rules, and can check a scenario with no module."""
        rules = ''.join(f'add netdev port dir tx {settings}\n' for settings in self.settings_lines)
        done = subprocess.run([f'{LAB}/../rdmafault', '-j', 'scenario', 'check', '/dev/stdin'],
                              input=f'scenario 1\nduration 1s\n{rules}', capture_output=True,
                              text=True)
        if not done.stdout:
            raise Refusal(f'rdmafault could not check the ports: {done.stderr.strip()}')
        if not (answer := json.loads(done.stdout))['valid']:
            raise self.error(answer['error'],
                             list(self.settings_lines.values())[answer['line'] - 3])

    def choose_nic(self, wanted: Optional[str]) -> str:
        lossless = [port for port in self.rail.hosts.values() if 'pfc' in port.settings.split()]
        if lossless and not (wanted or self.nic):
            raise self.error("plain rxe ignores pause frames; add the line 'nic connectx6' or give "
                             "--nic connectx6, or say 'none' if the hosts are to ignore them",
                             self.settings_lines[lossless[0].settings])
        return wanted or self.nic or 'none'


def parse(name: str, text: str, nic: Optional[str], rails: int, is_new: bool = True) -> Fabric:
    parser = Parser(name)
    parser.parse_lines(text)
    parser.complete_routes()
    if rails == 2:
        parser.check_second_rail()
    if is_new:
        parser.check_settings()
    return Fabric(name, parser.choose_nic(nic),
                  [parser.rail.copy(number + 1) for number in range(rails)])
