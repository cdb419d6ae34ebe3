"""Files in awkward encodings are read as 0.1.0 read them."""

import pytest

from lanemem import text
from lanemem.errors import LanememError


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"", ""),
        ("café".encode(), "café"),
        ("café".encode("utf-8-sig"), "café"),
        ("\ufeff\ufeffa".encode(), "\ufeffa"),
        ("\ufeff密码".encode("utf-16-le"), "密码"),
        ("\ufeff密码".encode("utf-16-be"), "密码"),
        ("café".encode("utf-16-le"), "café"),
        # A zero byte near the start, which JSON's rules take for a sign of UTF-16 or UTF-32.
        (b"\0\0\0\0text", "\0\0\0\0text"),
        (b"\0text!", "\0text!"),
        (b"a\0bcde", "a\0bcde"),
        (b"a\0\0\0", "a\0\0\0"),
        (b"a\0", "a\0"),
        (b"\0a", "\0a"),
        (b"\xff\xfe\0\0a\0", "\0a"),
    ],
)
def test_a_saved_file_is_decoded(data, expected):
    assert text.decode(data, "notes") == expected
    assert text.encode_with_mark(data, expected) == data


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_a_refusal_names_the_line(mark):
    with pytest.raises(LanememError, match=r"notes is not UTF-8 \(line 3\)"):
        text.decode(mark + b"a\nb\n\xe9\n", "notes")


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("\ufeffone\n".encode("utf-16-le") + "café\n".encode(), "one\ncafé\n"),
        ("\ufeffone\n".encode("utf-16-be") + b"tw\n", "one\ntw\n"),
        (b"one\n" + "\ufefftwo\n".encode("utf-16-le"), "one\ntwo\n"),
        ("café au lait".encode("cp1252"), "café au lait"),
        ("café ".encode() + b"\xe9", "café \ufffd"),
        (b"\0\0\0\0after a crash\n", "after a crash\n"),
        ("one\n".encode("utf-16-be"), "one\n"),
    ],
)
def test_a_file_that_others_append_to_is_readable(data, expected):
    assert text.mended(text.decode_exactly(data)) == expected


def test_damage_is_written_back_as_it_was():
    data = b"\xef\xbb\xbfone \xe9\0\n\xff\xfet\0"
    assert text.encode_as(data, text.decode_exactly(data)) == data
