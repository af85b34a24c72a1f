"""The build backend (PEP 517) with which pip makes a wheel. It needs CMake, and no Python package.

The setting `build-dir` names a build folder to keep, relative to the checkout's root. One that is configured already
is used as it is. The environment's CMAKE_ARGS are passed to CMake.
"""

import base64
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
_Settings = dict[str, str] | None


class UnsupportedOperation(Exception):
    """PEP 517's way to say that only wheels can be built."""


def _version() -> str:
    return str(re.findall(r"project\(covey VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0])


def _tag() -> str:
    python = f"cp{sysconfig.get_config_var('py_version_nodot')}"
    return f"{python}-{python}{sys.abiflags}-{re.sub('[-.]', '_', sysconfig.get_platform())}"


def _cmake(*words: object) -> None:
    if subprocess.run(["cmake", *map(str, words)], check=False).returncode != 0:
        sys.exit(f"CMake has failed. On Debian, {ROOT}/tools/install-packages installs all that the build needs.")


def _build(folder: Path) -> None:
    if not all(map(shutil.which, ("cmake", "ninja"))):
        sys.exit("Building Covey needs CMake and Ninja. On Debian, tools/install-packages of a checkout installs them.")
    if not (folder / "build.ninja").exists():
        _cmake("--preset", "release", "-S", ROOT, "-B", folder, "-DCOVEY_BUILD_TOOLS=OFF", "-DCOVEY_WERROR=OFF",
               f"-DPython3_EXECUTABLE={sys.executable}", *shlex.split(os.environ.get("CMAKE_ARGS", "")))
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or len(os.sched_getaffinity(0))
    _cmake("--build", folder, "--parallel", jobs, "--target", "covey_python")


def _stage(folder: Path, staged: Path) -> None:
    _cmake("--install", folder, "--component", "python", "--strip", "--prefix", staged)
    if not (staged / f"covey/_native{sysconfig.get_config_var('EXT_SUFFIX')}").exists():
        sys.exit(f"{folder} is configured for another version of Python. Name another build-dir.")
    # A wheel holds no links, so each library takes the name by which it is loaded.
    for link in [path for path in staged.rglob("*") if path.is_symlink()]:
        link.resolve().replace(link)


def _pack(staged: Path, record: str, wheel: Path) -> None:
    lines = []
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(path for path in staged.rglob("*") if path.is_file()):
            content, name = path.read_bytes(), path.relative_to(staged)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
            lines.append(f"{name},sha256={digest},{len(content)}\n")
            archive.write(path, name)
        archive.writestr(record, "".join(lines) + f"{record},,\n")


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: _Settings = None) -> str:
    folder = Path(metadata_directory, f"covey-{_version()}.dist-info")
    folder.mkdir()
    (folder / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: covey\nVersion: {_version()}\nRequires-Python: >=3.10\n"
        "Summary: Group communication, and work shared across a cluster\nClassifier: Typing :: Typed\n")
    (folder / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: covey_build\nRoot-Is-Purelib: false\nTag: {_tag()}\n")
    return folder.name


def build_wheel(wheel_directory: str, config_settings: _Settings = None, metadata_directory: str | None = None) -> str:
    settings = config_settings or {}
    if unknown := settings.keys() - {"build-dir"}:
        sys.exit(f"The only setting is build-dir, not {', '.join(sorted(unknown))}.")
    wheel = Path(wheel_directory, f"covey-{_version()}-{_tag()}.whl")
    # Beside the usual build folder the sources have the same relative paths, so a compiler cache serves both.
    with tempfile.TemporaryDirectory(prefix="build-", dir=ROOT if os.access(ROOT, os.W_OK) else None) as scratch:
        folder, staged = ROOT / settings.get("build-dir", scratch), Path(scratch, "wheel")
        _build(folder)
        _stage(folder, staged)
        _pack(staged, f"{prepare_metadata_for_build_wheel(str(staged))}/RECORD", wheel)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: _Settings = None) -> str:
    raise UnsupportedOperation("the package is built from a whole checkout of Covey, so it has only wheels")
