# SPDX-License-Identifier: GPL-2.0
---
# This comes first, so that an earlier passing report cannot survive a failure of this run.
# The controller overwrites a file only if it is one of its own reports.
- name: Report every host as missing, until it has run
  delegate_to: localhost
  become: false
  run_once: true
  when: not ansible_check_mode
  block:
    - name: Create the report directory
      ansible.builtin.command:
        argv: [mkdir, -p, --, "{{ rdmafault_report_dir }}"]
        creates: "{{ rdmafault_report_dir }}"

    - name: Remove the hosts' earlier reports
      ansible.builtin.file:
        path: "{{ rdmafault_report_dir }}/per-host"
        state: absent

    - name: Replace the merged reports
      ansible.builtin.command:
        argv: "{{ rdmafault_merge + ['--hosts=' ~ ansible_play_hosts_all | join(',')] }}"
      register: rdmafault_missing
      changed_when: true
      failed_when: rdmafault_missing.rc != 3

- name: Plan the run
  ansible.builtin.import_tasks: plan.yml

- name: Run the scenario, and always give a verdict
  when: not ansible_check_mode
  block:
    - name: Run the scenario
      ansible.builtin.import_tasks: run.yml
  always:
    - name: Give the verdict
      ansible.builtin.import_tasks: verdict.yml
