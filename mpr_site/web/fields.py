"""The fields of the dashboard's forms."""

import re
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile

from memory.errors import TooLargeError
from memory.formats.times import parse_time
from memory.limits import MEGABYTE
from memory.text import storable

ID_PATTERN = "[0-9]{1,18}"
"""A number that fits a database's integer."""
DOCUMENT_BYTES = 20 * MEGABYTE
DATE_INPUT = forms.DateInput({"type": "date"}, "%Y-%m-%d")


class Text(forms.CharField):
    """Text that a database can store. Its length is left to governance, so that a refusal reads as in the API.

    Other keywords become the input's attributes, with `class_` for class. With `rows`, it is a text area.
    """

    default_error_messages = {"required": "must not be empty."}

    def __init__(
        self, label: str = "", hint: str = "", *, required: bool = False, strip: bool = True, **attributes: Any
    ) -> None:
        widget = attributes.pop("widget", forms.Textarea if "rows" in attributes else self.widget)
        super().__init__(label=label or None, help_text=hint, required=required, strip=strip, widget=widget)
        self.widget.attrs |= {name.strip("_").replace("_", "-"): value for name, value in attributes.items()}

    def to_python(self, value: Any) -> Any:
        return storable(super().to_python(value) or "").replace("\r\n", "\n")


class Time(Text):
    def to_python(self, value: Any) -> Any:
        return parse_time(text) if (text := super().to_python(value)) else None


class Integer(forms.IntegerField):
    default_error_messages = {"required": "must not be empty.", "invalid": "must be a whole number."}


class Id(Integer):
    """An optional number that the page wrote, such as a row's id or a version."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"required": False, "widget": forms.HiddenInput, **options}, min_value=0, max_value=10**18)


class Texts(forms.Field):
    """All the values of a name that a page repeats, as its ticks or hidden inputs do."""

    def __init__(self) -> None:
        super().__init__(required=False, widget=forms.MultipleHiddenInput)

    def to_python(self, value: Any) -> list[Any]:
        return [storable(text) for text in value or []]


class Ids(Texts):
    """Unlike ModelMultipleChoiceField, it takes a tick whose row a colleague has dealt with since."""

    def to_python(self, value: Any) -> list[Any]:
        return [int(text) for text in value or [] if re.fullmatch(ID_PATTERN, text)]


class File(forms.FileField):
    """An empty file is left to its reader, which says what it lacks."""

    widget = forms.FileInput
    default_error_messages = {"required": "Choose a file."}

    def __init__(self, label: str, hint: str) -> None:
        super().__init__(label=label, help_text=hint, allow_empty_file=True)


class Document(File):
    """A file that is read at once, such as a table or a policy. Its value is its name and its bytes."""

    def clean(self, data: Any, initial: Any = None) -> tuple[str, bytes]:
        file = super().clean(data, initial)
        if file.size > DOCUMENT_BYTES:
            raise TooLargeError(f"This file is over the limit of {DOCUMENT_BYTES // MEGABYTE} MB.", field="file")
        return storable(file.name), file.read()


class _MultipleFileInput(forms.FileInput):
    allow_multiple_selected = True


class Files(File):
    widget = _MultipleFileInput

    def clean(self, data: Any, initial: Any = None) -> list[UploadedFile]:
        return [File.clean(self, each, initial) for each in data or [None]]
