"""What the modules that talk to a daemon share: its options, and keeping `env` out of logs."""

from __future__ import annotations

from typing import Any, NoReturn

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.common.parameters import env_fallback

CONNECTION_OPTIONS: dict[str, dict[str, object]] = {
    "docker_host": {
        "type": "str",
        "default": "unix:///var/run/docker.sock",
        "aliases": ["docker_url"],
        "fallback": (env_fallback, ["DOCKER_HOST"]),
    },
    "api_version": {
        "type": "str",
        "default": "auto",
        "aliases": ["docker_api_version"],
        "fallback": (env_fallback, ["DOCKER_API_VERSION"]),
    },
    "timeout": {"type": "int", "default": 120, "fallback": (env_fallback, ["DOCKER_TIMEOUT"])},
    "tls": {"type": "bool", "default": False, "fallback": (env_fallback, ["DOCKER_TLS"])},
    "validate_certs": {"type": "bool", "aliases": ["tls_verify"], "fallback": (env_fallback, ["DOCKER_TLS_VERIFY"])},
    "tls_hostname": {"type": "str", "fallback": (env_fallback, ["DOCKER_TLS_HOSTNAME"])},
    "ca_path": {"type": "path", "aliases": ["ca_cert", "tls_ca_cert", "cacert_path"]},
    "client_cert": {"type": "path", "aliases": ["tls_client_cert", "cert_path"]},
    "client_key": {"type": "path", "aliases": ["tls_client_key", "key_path"]},
    "use_ssh_client": {"type": "bool", "default": False},
}
MAY_HOLD_SECRETS = ("env", "stdin")


class DockerModule(AnsibleModule):
    """`no_log` won't do for these options: it would blank each value wherever it occurs in the result, even a 1."""

    def __init__(self, argument_spec: dict[str, Any], **settings: Any) -> None:
        together = [("client_cert", "client_key")]
        super().__init__(argument_spec, required_together=together, **settings)  # type: ignore[no-untyped-call]

    def log(self, *_: object, **__: object) -> None:
        """Ansible would write the options to the host's journal."""

    def _invocation(self) -> dict[str, Any]:
        """Ansible would echo the options in the result."""
        shown = {name: value for name, value in self.params.items() if name not in MAY_HOLD_SECRETS}
        return {"invocation": {"module_args": shown}}

    def exit_json(self, **result: Any) -> NoReturn:
        super().exit_json(**result, **self._invocation())

    def fail_json(self, msg: str, **result: Any) -> NoReturn:
        super().fail_json(msg, **result, **self._invocation())
