"""The manual's pointers into the code, and between its pages, stay true."""

import re
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[1]
CORE = REPOSITORY / "src" / "unseen" / "evaluation"
PAGES = [*sorted(REPOSITORY.glob("docs/*.md")), *REPOSITORY.glob("*.md")]


def test_the_methods_and_the_architecture_name_files_of_the_core_that_exist():
    methods, architecture = (
        (REPOSITORY / "docs" / page).read_text("utf-8") for page in ("methods.md", "architecture.md")
    )
    inside = architecture.partition("## Inside `evaluation/`")[2].partition("\n## ")[0]
    names = set(re.findall(r"`((?!src/)[\w/]+(?:\.py|/))`", methods + inside))
    assert len(names) > 20 and not [name for name in names if not any(CORE.rglob(name.rstrip("/")))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings}, (
                path,
                anchor,
            )
