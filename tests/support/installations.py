"""A second installation of the package, in a virtual environment of its own."""

import os
import shutil
import sys
import venv
from pathlib import Path

import avatar_bridge
from avatar_bridge.common.version import VERSION


def install_copy(directory, *, version=VERSION, copy_function=shutil.copy):
    """Install a copy that reports `version` under `directory`. Return its interpreter and its site directory."""
    site = directory / "site"
    shutil.copytree(Path(avatar_bridge.__file__).parent, site / "avatar_bridge", copy_function=copy_function)
    if version != VERSION:
        with (site / "avatar_bridge/common/version.py").open("a") as file:
            file.write(f"VERSION = {version!r}\n")
    venv.create(directory / "venv", symlinks=os.name != "nt")
    next((directory / "venv").rglob("site-packages")).joinpath("installed_copy.pth").write_text(
        "\n".join([str(site), *sys.path])
    )
    return next((directory / "venv").glob("*/python" + ".exe" * (os.name == "nt"))), site
