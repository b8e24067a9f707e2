# SPDX-License-Identifier: GPL-2.0
---
- name: Compute the verdict on the control node
  delegate_to: localhost
  become: false
  run_once: true
  block:
    - name: Merge the reports
      ansible.builtin.command:
        argv: >-
          {{ rdmafault_merge + ['--hosts=' ~ rdmafault_targets | join(',')]
             + ([rdmafault_report_dir ~ '/per-host/'] | product(rdmafault_targets, ['.json'])
                | map('join') | select('file') | list) }}
      register: rdmafault_verdict
      changed_when: true
      failed_when: rdmafault_verdict.rc not in [0, 3]

    - name: Show the verdict
      ansible.builtin.debug:
        msg: "{{ rdmafault_verdict.stdout_lines }}"
      failed_when: rdmafault_verdict.rc != 0
