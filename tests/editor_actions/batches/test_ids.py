from itertools import count
from uuid import UUID

import pytest
from django.contrib.auth.models import Group, Permission
from django.db import models
from django.test.utils import isolate_apps
from hypothesis import given
from hypothesis import strategies as st

from editor_actions.batches.ids import ParsedIds, parse_ids
from tests.support.seeded import seeded

KEY = UUID("0a1b2c3d-0000-4000-8000-00000000abcd")


def keyed_by(field):
    name = f"KeyedBy{type(field).__name__}"
    with isolate_apps("django.contrib.auth"):
        meta = type("Meta", (), {"app_label": "auth"})
        return type(name, (models.Model,), {"__module__": __name__, "Meta": meta, "key": field})


def parsed(keys, junk=0, cut=False):
    return ParsedIds(keys=keys, junk=junk, cut=cut)


def test_pasted_text_reads_like_clean_text():
    text = '\ufeff"1";\'2\'\t007,\u00a0#7\r\n7.0 “３”, "" ,,'
    assert parse_ids(text, Group, 10) == parsed([1, 2, 7, 7, 7, 3])


@pytest.mark.parametrize(
    "entry",
    ["1.5", "1_0", "²", "x", "1e3", "9" * 20, "9" * 5000, True, None, 1.5, b"1", "1,2", 10**5000],
    ids=range(13),
)
def test_junk_is_counted(entry):
    assert parse_ids([entry, 4], Group, 10) == parsed([4], junk=1)


def test_the_limit_counts_junk_and_ignores_the_tail():
    assert parse_ids("1 x 33 y 5", Group, 3) == parsed([1, 33], junk=1, cut=True)
    assert parse_ids("1 x 33 ,\n", Group, 3) == parsed([1, 33], junk=1)
    assert parse_ids(count(1), Group, 3) == parsed([1, 2, 3], cut=True)


def test_an_absurdly_long_entry_is_junk():
    assert parse_ids("9" * 50_000 + " 4", Group, 3) == parsed([4], junk=1)
    assert parse_ids("4 " + "9" * 5_000_000, Group, 3) == parsed([4], junk=1, cut=True)


def test_reading_never_stops_inside_an_id():
    assert parse_ids(" " * 1_000_998 + "1234", Group, 1) == parsed([], cut=True)


@pytest.mark.django_db
def test_querysets_are_sliced_in_the_database(django_assert_num_queries):
    keys = [Group.objects.create(name=f"ids {name}").pk for name in "abcd"]
    groups = Group.objects.filter(pk__in=keys).order_by("pk")
    for ids in (groups, groups.values_list("pk"), groups.values_list("pk", flat=True)):
        with django_assert_num_queries(1) as queries:
            assert parse_ids(ids, Group, 2) == parsed(keys[:2], cut=True)
        assert "LIMIT 3" in queries[0]["sql"]


def test_records_of_another_model_are_junk():
    assert parse_ids([Group(pk=1), Permission(pk=2), Group()], Group, 9) == parsed([1], junk=2)


def test_uuid_keys():
    model = keyed_by(models.UUIDField(primary_key=True))
    text = f"{KEY} {KEY.hex.upper()} {{{KEY}}} 7 {KEY}0"
    assert parse_ids(text, model, 9) == parsed([KEY] * 3, junk=2)
    assert parse_ids([KEY, 7], model, 9) == parsed([KEY], junk=1)


def test_string_keys():
    model = keyed_by(models.CharField(primary_key=True, max_length=8))
    text = 'a/b_c "007" o\'hara a\x00 \ud800 far-too-long'
    assert parse_ids(text, model, 9) == parsed(["a/b_c", "007", "o'hara"], junk=3)
    assert parse_ids(["a, b", ""], model, 9) == parsed(["a, b"], junk=1)


URL = "https://example.com/office/auth/group"


@pytest.mark.parametrize(
    "text",
    [
        "[22, 23, 24]",
        "[ '22', '23', '24' ]",
        '{"22","23","24"}',
        "[(22,), (23,), (24,)]",
        "22, 23, 24.",
        "22.\n23.\n24.",
        "1. 22\n2. 23\n3. 24",
        "22\t23\t24",
        "22, 23\n24",
        f"{URL}/22/change/ <{URL}/23/change/?_changelist_filters=q%3D7>, {URL}/24/history/.",
        "22\tTop 10 tips\t5\r\n23\t2024\t6\r\n\t\t\r\n24\tAbout\t7",
        "22\t5\n23\t6\n24\t7",
        "\t22\tOak\n\t23\tElm\n\t24\tAsh",
        '22\t"Two lines\n7 and more"\n23\t"Big" sale\n24\tAsh',
        '22\t"Unclosed\n23\tElm\n24\tAsh',
        '22,"Oak, 2 m",5\n23,Elm,6\n24,Ash,7',
        "22 Top 10 tips\n23 About\n24 5 ways to sand",
        "  22  Top 10 tips\r\n\r\n  23\u00a02024\r\n  24",
        "22 23\n24",
        "22;Oak;1,5\n23;Elm;2,5\n24;Ash;3",
    ],
)
def test_ids_are_taken_as_people_paste_them(text):
    assert parse_ids(text, Group, 10) == parsed([22, 23, 24])


def test_a_list_with_a_stray_word_is_no_table():
    assert parse_ids("22, 23 and 24\n25, 26", Group, 10) == parsed([22, 23, 24, 25, 26], junk=1)
    assert parse_ids("22 x\n23 24\n25 26", Group, 10) == parsed([22, 23, 24, 25, 26], junk=1)


def test_rows_with_spaces_say_that_one_column_was_read():
    result = parse_ids("ID Title\n22 Top 10 tips\n23 Oak", Group, 10)
    assert (result.keys, result.untaken) == ([22, 23], {"junk": ["ID"], "column": 1})


def test_one_spreadsheet_row_is_one_record():
    assert parse_ids("22\t2024 in review\t5", Group, 10) == parsed([22])


def test_numbers_in_other_columns_are_never_taken_for_ids():
    assert parse_ids("2.2E+01\tTop 10\t5\n2.3E+01\tOak\t6", Group, 10) == parsed([], junk=2)


def test_a_heading_names_the_column_and_rows_without_an_id_are_named():
    result = parse_ids("Export 2024\nparent,ID\n5,22\n6,\n7,23", Group, 10)
    assert result == parsed([22, 23], junk=3)
    assert result.untaken == {"junk": ["… Export 2024", "ID", "… 6"], "column": 2}


def test_what_is_not_taken_is_named():
    other = "/admin/auth/user/23/change/"
    result = parse_ids(f"22-25 {other} \x00 {'x' * 500} 26 27", Group, 5)
    assert result == parsed([26], junk=4, cut=True)
    assert result.untaken == {"junk": ["22-25", other, "\ufffd", "x" * 99 + "…"], "last_read": "26"}
    assert len(parse_ids("x " * 500, Group, 1000).untaken["junk"]) == 100


def test_a_list_of_strings_is_read_like_text():
    assert parse_ids(["22.", "'23'", f"{URL}/24/"], Group, 9) == parsed([22, 23, 24])


def test_pasted_uuids_and_text_keys_lose_their_punctuation():
    model = keyed_by(models.UUIDField(primary_key=True))
    assert parse_ids(f"{[KEY, str(KEY)]} {KEY}.", model, 9) == parsed([KEY] * 3)
    model = keyed_by(models.CharField(primary_key=True, max_length=8))
    text = "['oak', elm]. /admin/auth/keyedbycharfield/a_2Fb%20c/change/"
    assert parse_ids(text, model, 9) == parsed(["oak", "elm", "a/b c"])
    assert parse_ids(["[oak]."], model, 9) == parsed(["[oak]."])


def test_one_to_one_keys_follow_their_target():
    target = keyed_by(models.UUIDField(primary_key=True))
    model = keyed_by(models.OneToOneField(target, models.CASCADE, primary_key=True))
    assert parse_ids(f"{KEY.hex} 7", model, 9) == parsed([KEY], junk=1)


@seeded
@given(st.lists(st.integers(1, 2**31 - 1)), st.text(",; \t\n\u00a0", min_size=1), st.integers(0, 9))
def test_any_separator_gives_the_same_keys(keys, separator, limit):
    expected = parsed(keys[:limit], cut=len(keys) > limit)
    assert parse_ids(separator.join(map(str, keys)), Group, limit) == expected


@seeded
@given(st.text() | st.text('12x.,;"[\t\r\n '))
def test_any_text_stays_within_the_limit(text):
    result = parse_ids(text, Group, 3)
    assert len(result.keys) + result.junk <= 3
