"""Tailrace works when installed outside the checkout, with only the dependencies that it declares.

Nothing is downloaded: the build tools and the dependencies come from the environment that runs the tests.
"""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

CHECKOUT = Path(__file__).parents[2]
OUR_PACKAGES = Path(sysconfig.get_path("purelib"))


def run(*command, cwd, **variables):
    # Under a git hook, GIT_* would point git at the checkout.
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("PYTHON", "GIT_"))}
    done = subprocess.run(
        command, cwd=cwd, env=inherited | variables, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(directory):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", directory, cwd=CHECKOUT)
    (built,) = directory.glob("*.whl")
    return built


def git_url(directory):
    """A repository made from the working tree, so that uncommitted changes are tested too."""
    shutil.copytree(CHECKOUT / "agent", directory / "agent")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, directory)
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    for arguments in (["init"], ["add", "."], ["commit", "--message", "Snapshot"]):
        run("git", *identity, *arguments, cwd=directory, GIT_CONFIG_GLOBAL=os.devnull)
    return f"git+{directory.as_uri()}"


def link_dependencies(distribution, packages, extras=()):
    for requirement in map(Requirement, distribution.requires or ()):
        marker = requirement.marker
        if marker and not any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            continue
        dependency = metadata.distribution(requirement.name)
        assert dependency.version in requirement.specifier
        for name in {file.parts[0] for file in dependency.files} - {"..", "__pycache__"}:
            if not (packages / name).exists():
                (packages / name).symlink_to(dependency.locate_file(name))
        link_dependencies(dependency, packages, requirement.extras)


def install(source, prefix):
    venv.create(prefix, symlinks=True)
    offline = ("--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--ignore-installed")
    run(prefix / "bin/python", "-m", "pip", "install", *offline, source, cwd=prefix, PYTHONPATH=OUR_PACKAGES)
    (packages,) = prefix.glob("lib/python*/site-packages")
    (installed,) = metadata.distributions(name="tailrace", path=[str(packages)])
    link_dependencies(installed, packages)
    return prefix / "bin/tailrace"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_ships_a_file(package, tmp_path):
    tailrace = install(package(tmp_path / "source"), tmp_path / "environment")
    (tmp_path / "app.log").write_text("user=ines signed in\nuser=omar signed out\n")

    run(tailrace, "ship", "app.log", "--regex", r"user=(?<user>\w+)", "--to", "file:out.jsonl", cwd=tmp_path)

    events = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert [(event["user"], event["message"]) for event in events] == [
        ("ines", "user=ines signed in"),
        ("omar", "user=omar signed out"),
    ]
