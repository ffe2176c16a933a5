---
# What all scenarios share. Run as root, after `. scripts/env.sh`: molecule test -s NAME
prerun: false
ansible:
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_EPHEMERAL_DIRECTORY}/lab.ini
        - --extra-vars=@${MOLECULE_PROJECT_DIRECTORY}/molecule/shared/board.yml
        - --extra-vars=@${MOLECULE_SCENARIO_DIRECTORY}/vars.yml
  playbooks:
    create: ../shared/create.yml
    converge: ../shared/converge.yml
    destroy: ../shared/destroy.yml
