# SPDX-License-Identifier: GPL-2.0
---
- name: Copy the controller and the preload library
  ansible.builtin.copy:
    src: "{{ item }}"
    dest: "{{ rdmafault_prefix }}/"
    mode: "0755"
  loop:
    - "{{ rdmafault_build }}/userspace/rdmafault"
    - "{{ rdmafault_build }}/userspace/librdmafault.so"

- name: Check whether the controller can start
  ansible.builtin.raw: "{{ rdmafault_prefix | quote }}/rdmafault --help"
  register: rdmafault_probe
  changed_when: false
  failed_when: false

- name: Install the libraries that the controller needs
  ansible.builtin.package:
    name: "{{ rdmafault_packages }}"
  when: rdmafault_probe.rc != 0

- name: Copy the module
  ansible.builtin.copy:
    src: "{{ rdmafault_module }}"
    dest: "{{ rdmafault_prefix }}/rdmafault.ko"
    mode: "0644"
  when: rdmafault_module | length > 0

# A module that is already loaded is kept, because it may hold another user's rules and counters.
- name: Load the module
  ansible.builtin.raw: >-
    test -d /sys/module/rdmafault ||
    (modprobe ib_core && insmod {{ rdmafault_prefix | quote }}/rdmafault.ko && echo loaded)
  register: rdmafault_load
  changed_when: "'loaded' in rdmafault_load.stdout"
  when: rdmafault_module | length > 0
