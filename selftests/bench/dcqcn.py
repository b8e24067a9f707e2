# SPDX-License-Identifier: GPL-2.0
"""How DCQCN shares a port, beside the same senders with no CNPs. See lib/convergence.py."""

from bench.netem import measured
from lib.convergence import DEPTHS, MBIT, SECONDS, STEP, shares

ROWS = 12


def plot(rates):
    """Each sender is drawn as its number, and * marks where several meet."""
    for row in range(ROWS, -1, -1):
        cells = [[str(n + 1) for n, rate in enumerate(column) if round(rate / MBIT * ROWS) == row]
                 for column in zip(*rates)]
        label = f'{row * MBIT / ROWS:g}' if row % 2 == 0 else ''
        print(f'{label:>3} |' + ''.join('*' if cell[1:] else ''.join(cell) or ' '
                                        for cell in cells).rstrip())
    print(f'    +{"-" * len(rates[0])}\n     ' +
          ''.join(f'{second:<{int(5 / STEP)}}' for second in range(0, SECONDS, 5)) + f'{SECONDS} s')


def main():
    for count, drop_cnps, rates in measured('convergence'):
        print(f'\nMbit/s of {count} senders with the depths {", ".join(map(str, DEPTHS[count]))},',
              'and no CNPs' if drop_cnps else 'and DCQCN')
        plot(rates)
        print('Shares in the last third:', *(f'{share:.0%}' for share in shares(rates)))
