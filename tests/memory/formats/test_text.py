import pytest

from memory.errors import RefusedError
from memory.formats.text import decode_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_text_in_any_usual_encoding_reads_the_same(encoding):
    assert decode_text("Café – 5 €\r\nnaïve\rend".encode(encoding)) == "Café – 5 €\nnaïve\nend"


def test_text_in_another_legacy_encoding_is_refused_and_not_garbled():
    with pytest.raises(RefusedError, match="Save it as UTF-8"):
        decode_text("task,feedback\n1,予約をキャンセルすべきではなかった".encode("cp932"))
