---
- name: Boot a lab bench
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Boot it
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, lab, up, molecule]
        chdir: "{{ playbook_dir }}/../.."
      register: booted
      changed_when: true

    - name: Hand its inventory to the later steps
      ansible.builtin.copy:
        src: "{{ booted.stdout }}"
        dest: "{{ lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') }}/lab.ini"
        mode: "0600"
