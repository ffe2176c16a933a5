# GNU General Public License v3.0 or later (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
notes:
  - A failed task returns a stable C(code), a C(msg) that names the thing at fault, and a C(hint) that says what to do.
"""

    POLICY = r"""
options:
  policy:
    description: What to grant beyond the devices' needs. Paths are those inside the container.
    type: dict
    default: {}
    suboptions:
      read_only:
        description: Files and directories to read and execute.
        type: list
        elements: str
        default: []
      read_write:
        description:
          - Files and directories to write as well.
          - A file that a spec mounts C(rw) must be listed here by its exact path, or in C(accept_read_only).
        type: list
        elements: str
        default: []
      accept_read_only:
        description: Files and directories that a spec mounts C(rw), and that you take as read-only instead.
        type: list
        elements: str
        default: []
      optional:
        description: Those paths of C(read_only) and C(read_write) that may be missing.
        type: list
        elements: str
        default: []
      read_image:
        description: Whether a sandbox may read and run all of its image's own files, and list every directory.
        type: bool
        default: false
      baseline:
        description: Whether a sandbox also gets the paths that ordinary programs need, and those that its image names.
        type: bool
        default: true
"""

    CONNECTION = r"""
options:
  docker_host:
    description:
      - The daemon, as C(unix://PATH), C(tcp://HOST:PORT) or C(ssh://USER@HOST). Podman's socket works too.
      - If it isn't set, E(DOCKER_HOST) is used.
    type: str
    default: unix:///var/run/docker.sock
    aliases: [docker_url]
  api_version:
    description: The API's version, or else E(DOCKER_API_VERSION). V(auto) asks the daemon.
    type: str
    default: auto
    aliases: [docker_api_version]
  timeout:
    description: Seconds to wait for an answer, or else E(DOCKER_TIMEOUT). It doesn't limit a workload.
    type: int
    default: 120
  tls:
    description: Use TLS, or else E(DOCKER_TLS). O(validate_certs=true) and any certificate option imply it.
    type: bool
    default: false
  validate_certs:
    description:
      - Check the daemon's certificate, or else E(DOCKER_TLS_VERIFY).
      - Unlike in community.docker, it is checked whenever TLS is used, unless this is V(false).
    type: bool
    aliases: [tls_verify]
  tls_hostname:
    description: The name to expect in that certificate, or else E(DOCKER_TLS_HOSTNAME). By default the host's.
    type: str
  ca_path:
    description: The authority's certificate. By default C(ca.pem) in E(DOCKER_CERT_PATH).
    type: path
    aliases: [ca_cert, tls_ca_cert, cacert_path]
  client_cert:
    description: The client's certificate. By default C(cert.pem) in E(DOCKER_CERT_PATH).
    type: path
    aliases: [tls_client_cert, cert_path]
  client_key:
    description: The client's key. By default C(key.pem) in E(DOCKER_CERT_PATH).
    type: path
    aliases: [tls_client_key, key_path]
  use_ssh_client:
    description: For C(ssh://), run the C(ssh) command instead of paramiko. The SDK needs paramiko installed either way.
    type: bool
    default: false
"""
