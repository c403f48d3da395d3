"""The modules of the web page import only their own layer or a lower one, and form no import cycle."""

import posixpath
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import avatar_bridge

WEB_DIRECTORY = Path(avatar_bridge.__file__).parent / "web"
WIRE_TYPES = "wire.js"  # the import path of wire.d.ts, which `make check` generates
LAYERS = [WIRE_TYPES, "lib", "state", "components", "panel", "pages", "main.js"]  # lowest first
# Matches `from "path"` (also in a JSDoc `@import`), `import "path"` and `import("path")`.
IMPORT_PATTERN = re.compile(r'\b(?:from |import |import\()"(\.{1,2}/[^"]+)"')


@pytest.fixture(scope="module")
def import_graph():
    """Map each module's path, relative to the web directory, to the paths that it imports."""
    graph = {}
    for path in WEB_DIRECTORY.rglob("*.js"):
        module = path.relative_to(WEB_DIRECTORY).as_posix()
        specifiers = IMPORT_PATTERN.findall(path.read_text(encoding="utf-8"))
        graph[module] = {posixpath.normpath(posixpath.join(module, "..", specifier)) for specifier in specifiers}
    return graph


def get_layer_index(module):
    return LAYERS.index(module.partition("/")[0])


def test_no_module_imports_a_higher_layer(import_graph):
    upward_imports = [
        (module, imported)
        for module, imports in import_graph.items()
        for imported in imports
        if get_layer_index(imported) > get_layer_index(module)
    ]
    assert upward_imports == []


def test_imports_form_no_cycle(import_graph):
    TopologicalSorter(import_graph).prepare()  # raises CycleError, which lists the modules of the cycle


def test_every_imported_module_exists_and_every_module_is_imported(import_graph):
    imported_modules = {*imports for imports in import_graph.values()}
    assert imported_modules - {WIRE_TYPES} == import_graph.keys() - {"main.js"}
