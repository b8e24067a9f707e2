# SPDX-License-Identifier: GPL-2.0
"""These helpers write scenario files and read their reports."""

from lib.lab import scratch


def scenario_file(*lines, name='test'):
    path = scratch() / f'{name}.scenario'
    path.write_text(''.join(f'{line}\n' for line in ('scenario 1', *lines)))
    return path


def results(report):
    return {check['expect']: check['result'] for check in report['expectations']}


def failures(report):
    return [text for text, result in results(report).items() if result == 'failed']
