"""Ordering of package versions."""

from itertools import pairwise

from avatar_bridge.common.version import parse_version


def test_versions_sort_numerically_with_development_releases_first():
    versions = [None, "0.2.0", "0.3.0.dev0", "0.3.0.dev10", "0.3.0", "0.10.0"]
    assert all(parse_version(older) < parse_version(newer) for older, newer in pairwise(versions))
