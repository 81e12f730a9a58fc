"""What edit overlooks when the old text is not in the file exactly, and what it says when nothing fits."""

import random
from itertools import accumulate

import pytest
from test_files import edit

as_user = pytest.mark.users("user")


def test_what_is_overlooked_is_named(box):
    for before, old, new, after, matched in [
        ("a list\xa0in current\n", "list in current", "x", "a x\n", "spaces"),
        ("a\u200bb\t= 1", "ab    = 1", "ab    = 2", "a\u200bb\t= 2", "spaces"),
        ("s = 'It\u2019s 5'\n", "It's 5", "It's 6", "s = 'It\u2019s 6'\n", "quotes"),
        ('say "a"\n', "say \u201ca\u201d", "b", "b\n", "quotes"),
        ("a  \r\n \r\nb \r\n", "a\n\nb", "a\n\nc\nd", "a  \r\n \r\nc\r\nd \r\n", "trailing blanks"),
        ("a\nb\n", "a \n", "c\n", "c\nb\n", "trailing blanks"),
        ("{\n\tif a\n\t\tb\n}", "    if a\n        b", "    c\n            d", "{\n\tc\n\t\t\td\n}", "indentation"),
        ("{\r\ta\r}", "  a", "  b\n    c", "{\r\tb\r\t\tc\r}", "indentation"),
        ("\ta\n", "        a", "        a\n            b", "\ta\n\t\tb\n", "indentation"),
        ("\t\ta\n", "        a", "        a(1,\n          2)", "\t\ta(1,\n\t\t  2)\n", "indentation"),
        ("    a\n        b\n", "\ta\n\t\tb", "\ta\n\t\t\tc", "    a\n            c\n", "indentation"),
        ("x\n    a\n      b\ny", "a\n  b\n", "c\n\n  d\n", "x\n    c\n\n      d\ny", "indentation"),
        ("x\n    a\n    b\ny", "a\nb\n", "", "x\ny", "indentation"),
        ("\tx = a(\n\t\tb)", "a(\n        b)", "c(\n        d)", "\tx = c(\n\t\td)", "indentation"),
        ("\ta\n\t\tb", "a\n        b", "c\n    d", "\tc\n\td", "indentation"),
        ("a\nb\n\tz", "  a\n  b", "  a\n      b", "a\n\tb\n\tz", "indentation"),
        ("\ta\xa0\u2018\n\tb \n", "a '\nb\n", "c\n", "\tc\n", "spaces, quotes, trailing blanks, indentation"),
        ("a\xa0b\n", "a b", "a b", "a b\n", "spaces"),
        ("    a\n    b\n", "  a\n  b", "    a\n    b", "    a\n    b\n", "indentation"),
        ("a\xa0b a b", "a b", "c", "a\xa0b c", "exact"),
    ]:
        path = box.write("f", before.encode())
        assert edit(box, old, new) == {"ok": True, "path": "f", "matched": matched}, before
        assert path.read_bytes().decode() == after


@as_user
def test_what_a_model_can_see_is_not_overlooked(box):
    for before, old, new in [
        ("if a:\n    b\nc\n", "if a:\n    b\n    c", "x"),
        ("max = 1\n    y = 2\n", "x = 1\ny = 2", "x"),
        ("a  b\n", "a b", "x"),
        ("ab\n", "a b", "x"),
        ("a\n\nb\n", "a\nb", "x"),
        ("'a'\n", '"a"', "x"),
        ("a\n\t\n", "   ", "x"),
        ("a\nb\n", "    a\n    b", "    a\nb"),
    ]:
        path = box.write("f", before)
        assert edit(box, old, new)["code"] == "no_match", before
        assert path.read_text() == before


@as_user
def test_only_one_passage_may_fit(box):
    before = "\ta\n\ta\n\ta\n"
    path = box.write("f", before)
    for more in [{}, {"replace_all": True}]:
        result = edit(box, "    a\n    a", "b", **more)
        assert result["code"] == "ambiguous_match" and "lines 1, 2." in result["error"]
    assert path.read_text() == before


@as_user
def test_the_command_line_says_what_it_overlooked(box):
    path = box.write("f", "a\xa0b\n")
    assert "spaces" in box.run("fs", "edit", "f", "--old", "a b", "--new", "c", check=True).stderr
    assert path.read_text() == "c\n"


def random_lines(dice, count, tag):
    """Each is a depth and some words, of which one is in no other line."""
    words = ["a", "汉", "'b'", '"c d"', "=", "(e,"]
    depths = accumulate(range(1, count), lambda above, _: dice.randint(1, above + 1), initial=1)
    return [(depth, " ".join([f"{tag}{n};", *dice.choices(words, k=3)])) for n, depth in enumerate(depths)]


def disguise(dice, text):
    kinds = {" ": " \xa0\u202f\u3000", "'": "'\u2018\u2019", '"': '"\u201c\u201d'}
    return "".join(dice.choice(kinds.get(c, c)) for c in text) + dice.choice(["", "", " ", "\t "])


@as_user
@pytest.mark.parametrize("seed", range(3))
def test_a_loose_edit_keeps_the_files_style_and_all_other_bytes(box, seed):
    dice = random.Random(seed)
    for _ in range(25):
        unit, typed_unit = dice.choice([("\t", "    "), ("    ", "\t"), ("\t", "\t"), ("  ", "  "), ("    ", "    ")])
        ending, charset = dice.choice(["\n", "\r\n", "\r"]), dice.choice(["utf-8", "utf-8-sig", "utf-16"])
        lines = random_lines(dice, 12, "old")
        stored = {line: unit * line[0] + disguise(dice, line[1]) for line in lines}
        start, lost = dice.randrange(8), dice.choice([-1, 0, 1])
        old = lines[start : start + dice.randint(2, 4)]
        new = [line for line in old if dice.random() < 0.7]
        for line in random_lines(dice, dice.randint(1, 3), "new"):
            new.insert(dice.randint(0, len(new)), line)
        before = [stored[line] for line in lines]
        path = box.write("f", (ending.join(before) + ending).encode(charset))
        old_text, new_text = ("".join(f"{typed_unit * (n - lost)}{text}\n" for n, text in part) for part in (old, new))
        result = edit(box, old_text, new_text)
        assert result["ok"], (before, old_text, result)
        if result["matched"] == "exact":
            continue
        after = path.read_bytes().decode(charset).split(ending)
        assert after[:start] == before[:start] and after[start + len(new) :] == [*before[start + len(old) :], ""]
        for line, written in zip(new, after[start:], strict=False):
            plain = " ".join(written.translate(str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")).split())
            assert written == stored.get(line, written) and plain == line[1]
            assert written.startswith(unit * line[0] + line[1][:3]), (before, old_text, new_text)


@as_user
def test_a_text_that_nearly_fits_everywhere_is_given_up(box):
    box.write("f", "\ta\n" * 1000000)
    assert edit(box, "a\n" * 100000 + " a\n", "b")["code"] == "no_match"


@as_user
def test_a_miss_spells_out_the_characters_that_differ(box):
    box.write("f", "x\n\tpages = range(1\u20135)  # all\n\tprice = t\u043etal\xad\nend of it\n")
    error = edit(box, "range(1-5)  # all\n\tprice = total\nend of", "x")["error"]
    assert error.splitlines()[:3] == [
        'old_string not found in file. Line 2 has "\u2013<U+2013>" where old_string has "-".',
        'Line 3 has "\u043e<U+043E>tal<U+00AD>" where old_string has "otal".',
        "The nearest passage is at line 2:",
    ]
    box.write("f", "if ready:\n\tstart()\nfinish()\n")
    error = edit(box, "if ready:\n\tstart()\n\tfinish()", "x")["error"]
    assert 'Line 3 has nothing where old_string has "<TAB>".' in error
