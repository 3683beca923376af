"""Decodes the bytes of users' files and requests."""

import codecs

from memory.errors import RefusedError

# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def _read_stray_bytes(error: UnicodeError) -> tuple[str, int]:
    """Bytes that are not UTF-8 are a lone surrogate, or else Windows-1252."""
    if not isinstance(error, UnicodeDecodeError):
        raise error
    try:
        text, end = codecs.lookup_error("surrogatepass")(error)
    except UnicodeDecodeError:
        stray = error.object[error.start : error.end]
        return (stray.decode("cp1252", "replace") if error.encoding == "utf-8" else "\ufffd"), error.end
    return str(text), end


codecs.register_error("mpr-stray-bytes", _read_stray_bytes)


def text_decoder(start: bytes) -> codecs.IncrementalDecoder:
    """A decoder for the file that begins with these bytes."""
    return codecs.getincrementaldecoder(_encoding_of(start))("mpr-stray-bytes")


def _encoding_of(start: bytes) -> str:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows as a zero in every other byte.
    sample = start[:64]
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if max(even, odd) > len(sample) / 4 and min(even, odd) <= len(sample) / 16:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def decode_text(data: bytes) -> str:
    """A text file in UTF-8, UTF-16, UTF-32 or Windows-1252, with every line ending as a line feed."""
    if _encoding_of(data) == "utf-8" and _is_other_legacy_encoding(data):
        raise RefusedError("The text is not in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return text_decoder(data).decode(data, final=True).replace("\r\n", "\n").replace("\r", "\n")


def _is_other_legacy_encoding(data: bytes) -> bool:
    """Which other encoding it is cannot be told reliably, and a wrong guess would garble people's words."""
    try:
        data.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        from charset_normalizer import from_bytes  # Slow to import, and seldom needed.

        return not from_bytes(data, cp_isolation=["cp1252"]) and bool(from_bytes(data))
    return False
