---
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
