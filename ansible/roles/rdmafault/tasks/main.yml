# SPDX-License-Identifier: GPL-2.0
---
- name: Require a scenario
  ansible.builtin.assert:
    that: rdmafault_scenario | length > 0
    fail_msg: Set rdmafault_scenario to a name from the catalogue, or to a file.
    quiet: true

- name: Remove the reports of an earlier run
  ansible.builtin.file:
    path: "{{ rdmafault_reports }}/{{ item }}"
    state: absent
  loop: [report.json, junit.xml, per-host]
  delegate_to: localhost
  become: false
  run_once: true

- name: Install
  ansible.builtin.import_tasks: install.yml

- name: Prepare
  ansible.builtin.import_tasks: prepare.yml

- name: Run, and leave nothing armed
  block:
    - name: Start
      ansible.builtin.import_tasks: start.yml

    - name: Watch
      ansible.builtin.include_tasks: watch.yml
  always:
    - name: Finish
      ansible.builtin.import_tasks: finish.yml
