---
- name: Refuse a misspelled variable
  ansible.builtin.fail:
    msg: "{{ gpu_sandbox_host_misspelled | join(' ') }}"
  vars:
    gpu_sandbox_host_misspelled: >-
      {{ query('varnames', '(?i)gpu|sandbox') | benchlease.confine.misspelled_variables(
           'gpu_sandbox_host_', lookup('file', role_path ~ '/defaults/main.yml') | from_yaml | list) }}
  when: gpu_sandbox_host_misspelled | length > 0

- name: Switch CDI on in the Docker daemon, and look for the Python packages
  benchlease.confine.gpu_sandbox_host_setup:
    state: "{{ gpu_sandbox_host_state }}"
    cdi: "{{ gpu_sandbox_host_cdi }}"
    may_stop_containers: "{{ gpu_sandbox_host_may_stop_containers }}"
    daemon_config: "{{ gpu_sandbox_host_daemon_config }}"
    packages: "{{ gpu_sandbox_host_packages }}"
  become: true
  register: gpu_sandbox_host_result

- name: Install the missing packages
  ansible.builtin.package:
    name: "{{ gpu_sandbox_host_result.missing_packages }}"
    update_cache: true
  become: true
  when: gpu_sandbox_host_result.missing_packages | length > 0
