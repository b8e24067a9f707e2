# SPDX-License-Identifier: GPL-2.0
"""This is just enough generic netlink to reach the module without the controller."""

import os
import socket
import struct

NETLINK_GENERIC, SOL_NETLINK, ADD_MEMBERSHIP = 16, 270, 1
REQUEST, DUMP, ERROR = 0x1, 0x300, 2
CTRL, GET_FAMILY, FAMILY_ID, FAMILY_NAME, GROUPS, GROUP_ID = 16, 3, 1, 2, 7, 2
QP_GET = 2
HEADERS = struct.Struct('IHHIIBBH')


def connect():
    sock = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC)
    sock.bind((0, 0))
    return sock


def send(sock, family, command, flags=0, attributes=b''):
    sock.send(HEADERS.pack(HEADERS.size + len(attributes), family, REQUEST | flags, 1, 0, command,
                           1, 0) + attributes)


def receive(sock):
    """Returns the attributes of the next message, or raises its error."""
    message = sock.recv(1 << 16)
    length, kind = struct.unpack_from('IH', message)
    if kind == ERROR:
        error = -struct.unpack_from('i', message, 16)[0]
        raise OSError(error, os.strerror(error))
    return message[HEADERS.size:length]


def _attributes(data):
    found = {}
    while data:
        length, kind = struct.unpack_from('HH', data)
        found[kind & 0x3fff] = data[4:length]
        data = data[(length + 3) & ~3:]
    return found


def resolve(sock):
    """Returns the numbers of the module's family and of its multicast group for events."""
    send(sock, CTRL, GET_FAMILY, attributes=struct.pack('HH12s', 14, FAMILY_NAME, b'rdmafault'))
    family = _attributes(receive(sock))
    group = _attributes(_attributes(family[GROUPS])[1])
    return struct.unpack('H', family[FAMILY_ID])[0], struct.unpack('I', group[GROUP_ID])[0]


def subscribe(sock, group):
    sock.setsockopt(SOL_NETLINK, ADD_MEMBERSHIP, group)
