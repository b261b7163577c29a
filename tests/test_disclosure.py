"""The one rule for what is shared."""

import math
from itertools import product

import pytest

from unseen.disclosure import EXACT, SHARED, Group, Units, roughly


def people(*sizes):
    return [Group.of_subjects(size) for size in sizes]


@pytest.mark.parametrize(
    ("sizes", "shown"),
    [
        ([243, 11, 0], [240, 10, 0]),
        ([243, 57, 3], [250, 60, None]),
        ([40, 20, 3], [None, 20, None]),
        ([6, 6], [None, None]),
    ],
)
def test_a_few_join_the_largest_group_or_take_it_with_them(sizes, shown):
    assert SHARED.counts(people(*sizes)) == shown
    assert EXACT.counts(people(*sizes)) == sizes


def test_what_is_shown_is_the_same_for_every_small_count_though_the_total_is_known():
    for total, other in product(range(45, 260), (0, 11)):
        assert len({tuple(SHARED.counts(people(total - other - k, other, k))) for k in range(1, 11)}) == 1


def test_two_rounded_counts_never_fix_a_small_difference():
    """As the subjects of two analyses might."""
    gaps = {}
    for n, gap in product(range(11, 300), range(30)):
        gaps.setdefault(tuple(SHARED.count(own) for own in people(n, n + gap)), set()).add(gap)
    assert min(len(own) for own in gaps.values() if min(own) < 11) >= 4


def test_many_rows_of_a_few_subjects_are_few():
    assert SHARED.count(Group.of([1, 2, 3] * 500)) is None
    rows = Units([100] * 3 + [2] * 400)
    assert [SHARED.count(rows.group(n)) for n in (0, 314, 315)] == [0, None, 320]


def test_a_share_is_rounded_as_its_count_is():
    everybody = Units([1] * 503)
    assert SHARED.share(57 / 503, everybody) == 60 / 500
    assert all(math.isnan(SHARED.share(k / 503, everybody)) for k in (0.2, 3, 500))
    assert [roughly(share) for share in (0, 0.01, 1 / 3, 0.99)] == [
        "none",
        "under 5%",
        "about 35%",
        "over 95%",
    ]


def test_a_rare_label_is_named_only_if_the_user_has_named_it():
    assert SHARED.names("warfarin", 11) and not SHARED.names("warfarin", 10, "{'p': 'low warfarins'}")
    assert SHARED.names("warfarin", 1, "{'p': 'warfarin'}") and not SHARED.names(2.5, 1, "x > 12.5")
