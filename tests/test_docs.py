"""The manual's links and the paths that it names lead somewhere."""

import re

import pytest

from tests.conftest import ROOT

README = ROOT / "README.md"
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [README, ROOT / "sdk/README.md", *MANUAL]
FOLDERS = "benchmarks|deploy|docs|evaluation|governance|memory|mpr_site|reflection|sdk|templates|tests"

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def links(page):
    """Each relative link, as its file and its anchor."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_every_relative_link_resolves(page):
    broken = [
        (file, anchor) for file, anchor in links(page) if not file.exists() or (anchor and anchor not in anchors(file))
    ]

    assert broken == []


@each_page
def test_every_named_path_and_benchmark_exists(page):
    text = page.read_text("utf-8")
    paths = re.findall(rf"(?<![\w/.-])(?:{FOLDERS})/[\w/.-]*[\w/]", text)
    modules = [ROOT / name.replace(".", "/") for name in re.findall(r"\bbenchmarks(?:\.(?!md\b)\w+)+", text)]

    assert [path for path in paths if not (ROOT / path).exists()] == []
    assert [module for module in modules if not (module.is_dir() or module.with_suffix(".py").exists())] == []


def test_the_readme_links_to_every_page():
    assert set(MANUAL) - {file for file, _ in links(README)} == set()


def test_every_folder_in_the_readmes_map_exists():
    tree = README.read_text("utf-8").partition("## The source")[2].split("```")[1]
    folders = []
    for indent, names in re.findall(r"^( *)(\S+/(?:, \S+/)*)", tree, re.MULTILINE):
        if not indent:
            package = ROOT / names
        folders += [package / name for name in names.split(", ")] if indent else [package]

    assert len(folders) > 30
    assert [folder for folder in folders if not folder.is_dir()] == []
