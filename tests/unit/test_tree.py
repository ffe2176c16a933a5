"""Rules that the source tree keeps."""

import ast
import graphlib
import hashlib
import importlib
import re
from pathlib import Path

import pytest
import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from lab.host import COMMAND, run
from plugins.doc_fragments.common import ModuleDocFragment
from plugins.module_utils._benchlease.guard import program
from plugins.module_utils._benchlease.protocol import limits

CHECKOUT = Path(__file__).parents[2]
PACKAGE = CHECKOUT / "plugins/module_utils/_benchlease"
# Imports point only to the right. Within a package they may go either way, but never in a circle.
LAYERS = """cli fleet install sandbox.driver sandbox.supervisor sandbox client helper hide_cables keeper guard hardware
    ledger rules config protocol cdi kernel engine_socket
    quick_json durations sources libraries undo errors version""".split()  # noqa: SIM905
ROOTS = ("keeper", "guard", "hardware", "ledger")
FORBIDDEN = {"sandbox.driver": ["sandbox.supervisor"], "cli": ROOTS, "client": ROOTS, "rules": ["kernel"]}
MODULES = sorted(path.stem for path in (CHECKOUT / "plugins/modules").glob("*.py"))


def test_the_generated_guard_is_from_the_current_source():
    source = (CHECKOUT / "bpf/guard.c").read_bytes()
    assert hashlib.sha256(source).hexdigest() == program.SOURCE_SHA256, "run bpf/compile.py"
    assert program.MAPS["nodes"][3] == limits.MAX_NODES


def imports_in(package):
    """For each module at any depth, all that it imports, inside functions too: ours by dotted name, others with a !."""
    paths = {".".join(path.relative_to(package).with_suffix("").parts): path for path in package.rglob("*.py")}
    found = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
            if isinstance(node, ast.Import):
                found[name] |= {f"!{alias.name}" for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                found[name].add(f"!{node.module}")
            elif isinstance(node, ast.ImportFrom):
                base = [*name.split(".")[: -node.level], *filter(None, [node.module])]
                found[name] |= paths.keys() & {".".join(base), *(".".join([*base, x.name]) for x in node.names)}
    return found


def layer_of(module):
    return next(layer for layer in LAYERS if f"{module}.".startswith(f"{layer}."))


def faults_of_layers(imports):
    for name, imported in imports.items():
        for other in sorted(imported):
            if other.startswith("!ansible"):
                yield f"{name} imports Ansible"
            elif other[0] != "!":
                ours, theirs = layer_of(name), layer_of(other)
                if LAYERS.index(theirs) < LAYERS.index(ours) or theirs in FORBIDDEN.get(ours, ()):
                    yield f"{name} imports {other}"
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        yield f"a circle: {sorted(set(error.args[1]))}"


def test_imports_point_down_with_no_circle_and_never_to_ansible():
    assert list(faults_of_layers(imports_in(PACKAGE))) == []


def test_the_check_of_layers_sees_nested_packages_and_circles(tmp_path):
    sources = {
        "sandbox/supervisor/deep/a": "def f():\n    from ...driver import b",
        "sandbox/driver/b": "from .c import x",
        "sandbox/driver/c": "from . import b\nimport ansible.errors",
    }
    for name, source in sources.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.py").write_text(source)
    assert sorted(faults_of_layers(imports_in(tmp_path))) == [
        "a circle: ['sandbox.driver.b', 'sandbox.driver.c']",
        "sandbox.driver.c imports Ansible",
        "sandbox.supervisor.deep.a imports sandbox.driver.b",
    ]


def test_the_helper_is_small_and_the_rules_do_no_input_or_output():
    imports = imports_in(PACKAGE)
    assert len((PACKAGE / "helper.py").read_text().splitlines()) < 100
    assert imports["helper"] == {"!__future__", "!_socket", "!os", "!sys", "!time", "hide_cables"}
    of_rules = {other for name in imports if name.startswith("rules.") for other in imports[name]}
    assert of_rules.isdisjoint({"!os", "!time", "!socket", "!subprocess", "!sqlite3", "!asyncio"})


def test_the_command_and_the_changelog_have_the_collections_version():
    version = yaml.safe_load((CHECKOUT / "galaxy.yml").read_text())["version"]
    assert run(*COMMAND, "--version") == f"benchlease {version}\n", "run scripts/set-version.sh"
    assert re.findall(r"^## (.*)", (CHECKOUT / "CHANGELOG.md").read_text(), re.MULTILINE)[0] == version


def as_argument_spec(documented):
    return {
        name: {key: value for key, value in option.items() if key not in ("description", "suboptions")}
        | ({"options": as_argument_spec(option["suboptions"])} if "suboptions" in option else {})
        for name, option in documented.items()
    }


@pytest.mark.parametrize("name", MODULES)
def test_documentation_matches_the_argument_spec(name):
    module = importlib.import_module(f"plugins.modules.{name}")
    documentation = yaml.safe_load(module.DOCUMENTATION)
    for fragment in documentation["extends_documentation_fragment"]:
        part = fragment.removeprefix("benchlease.confine.common").lstrip(".").upper() or "DOCUMENTATION"
        documentation["options"] |= yaml.safe_load(getattr(ModuleDocFragment, part))["options"]
    for option, spec in module.ARGUMENT_SPEC.items():
        documented = documentation["options"].pop(option)
        unwritten = {key: spec[key] for key in ("fallback", "no_log") if key in spec}
        assert as_argument_spec({option: documented})[option] | unwritten == spec
        assert "fallback" not in spec or f"E({spec['fallback'][1][0]})" in str(documented["description"])
    assert documentation["options"] == {}


def test_the_manual_lists_every_error_code():
    source = "".join(path.read_text() for path in PACKAGE.rglob("*.py"))
    codes = set(re.findall(r'(?:BenchleaseError|cls)\(\s*"([a-z0-9_]+)"', source))
    assert len(codes) > 30
    assert codes <= set(re.findall(r"`(\w+)`", (CHECKOUT / "docs/troubleshooting.md").read_text()))


def test_the_action_group_has_every_module():
    assert yaml.safe_load((CHECKOUT / "meta/runtime.yml").read_text())["action_groups"] == {"confine": MODULES}


@pytest.mark.parametrize("role", sorted(path.name for path in (CHECKOUT / "roles").iterdir()))
def test_the_role_has_a_variable_for_each_option(role):
    options = importlib.import_module(f"plugins.modules.{role}_setup").ARGUMENT_SPEC
    defaults = yaml.safe_load((CHECKOUT / f"roles/{role}/defaults/main.yml").read_text())
    assert defaults == {f"{role}_{name}": option.get("default") for name, option in options.items()}
    specs = yaml.safe_load((CHECKOUT / f"roles/{role}/meta/argument_specs.yml").read_text())["argument_specs"]
    assert as_argument_spec(specs["main"]["options"]) == {f"{role}_{name}": spec for name, spec in options.items()}
    readme = (CHECKOUT / f"roles/{role}/README.md").read_text()
    assert [name for name in defaults if f"`{name}`" not in readme] == []


def test_the_examples_pass_a_syntax_check_and_use_only_real_options(tmp_path):
    plugins = [f"modules.{name}" for name in MODULES] + [
        f"filter.{p.stem}" for p in CHECKOUT.glob("plugins/filter/*.py")
    ]
    tasks = [task for name in plugins for task in yaml.safe_load(importlib.import_module(f"plugins.{name}").EXAMPLES)]
    (tmp_path / "examples.yml").write_text(yaml.safe_dump([{"hosts": "localhost", "tasks": tasks}]))
    run("ansible-playbook", "--syntax-check", tmp_path / "examples.yml")

    tasks += [inner for task in tasks for part in ("block", "always") for inner in task.get(part, ())]
    for name in MODULES:
        calls = [task[key] or {} for task in tasks if (key := f"benchlease.confine.{name}") in task]
        validator = ArgumentSpecValidator(importlib.import_module(f"plugins.modules.{name}").ARGUMENT_SPEC)
        assert calls
        for call in calls:
            assert validator.validate(call).error_messages == []


def test_each_link_in_the_manual_leads_somewhere():
    for page in (*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md"), *CHECKOUT.glob("roles/*/*.md")):
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert anchor in ("", *anchors), f"{page}: {path}#{anchor}"
