import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    ["dtr_jax.errors", "dtr_jax.device"],
    ["dtr_jax.backend", "dtr_jax.paths", "dtr_jax.settings"],
    ["dtr_jax.data"],
    ["dtr_jax.cohorts"],
    ["dtr_jax.policy"],
    ["dtr_jax.sims"],
    ["dtr_jax.learning"],
    ["dtr_jax.ope"],
    ["dtr_jax.baselines", "meddreamer_jax", "metro_jax"],
    ["dtr_jax.runs"],
    ["dtr_jax.reports"],
    ["dtr_jax.api"],
    ["dtr_jax.studies"],
    ["dtr_jax.__init__"],
    ["dtr_jax.cli"],
    ["dtr_jax.__main__"],
]
HEIGHT = {part: height for height, parts in enumerate(LAYERS) for part in parts}
PACKAGES = ("dtr_jax", "meddreamer_jax", "metro_jax")


def part_of(module):
    package, *rest = module.split(".")
    return f"dtr_jax.{[*rest, '__init__'][0]}" if package == "dtr_jax" else package


def imports():
    """Each (importing part, imported module) in the source."""
    for path in (path for name in PACKAGES for path in (ROOT / name).rglob("*.py")):
        here = part_of(".".join(path.relative_to(ROOT).with_suffix("").parts))
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                modules = [node.module]
            elif isinstance(node, ast.Import):
                modules = [alias.name for alias in node.names]
            else:
                continue
            yield from ((here, m) for m in modules if m.startswith(PACKAGES))


def test_imports_point_down():
    pairs = {(part, part_of(module)) for part, module in imports()}
    assert ("metro_jax", "dtr_jax.learning") in pairs
    assert not [(a, b) for a, b in pairs if a != b and HEIGHT[b] >= HEIGHT[a]]


def test_learners_know_simulators_by_their_interface_alone():
    learners = {"dtr_jax.learning", "dtr_jax.ope", "meddreamer_jax", "metro_jax"}
    learners.add("dtr_jax.baselines")
    used = {b for a, b in imports() if a in learners and part_of(b) == "dtr_jax.sims"}
    assert used == {"dtr_jax.sims.simulator"}


@pytest.mark.parametrize(
    "module",
    [
        "dtr_jax.cli.main",
        "dtr_jax.data.reading",
        "dtr_jax.api.extraction",
        "dtr_jax.cli.records",
    ],
)
def test_light_parts_do_not_load_jax(module):
    code = f"import sys, {module}; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
