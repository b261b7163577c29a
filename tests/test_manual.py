"""The manual's map from formulas to code stays true."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def test_every_section_of_the_methods_leads_to_files_and_names_that_exist():
    table = (
        (DOCS / "architecture.md")
        .read_text("utf-8")
        .partition("### From a formula to its file")[2]
        .partition("\n## ")[0]
    )
    headings = re.findall(r"^#+ (.*)", (DOCS / "methods.md").read_text("utf-8"), re.M)
    anchors = {re.sub(r"[^\w ]", "", heading.lower()).replace(" ", "-") for heading in headings}
    assert set(re.findall(r"\(methods\.md#([\w-]+)\)", table)) == anchors
    links = re.findall(r"\((\.\./src/[\w/.]+)\)(?:: ([^|\[]*))?", table)
    assert len(links) >= len(anchors)
    for path, names in links:
        code = (DOCS / path).read_text("utf-8")
        for name in re.findall(r"`(\w+)`", names):
            assert re.search(rf"(def|class) {name}\b|^{name} =", code, re.M), (path, name)
