"""A bare error page, drawn without the session or the database."""

from django.http import HttpResponse
from django.template.loader import render_to_string


def notice(status: int, title: str, advice: str) -> HttpResponse:
    context = {"status": status, "title": title, "advice": advice}
    return HttpResponse(render_to_string("errors/bare.html", context), status=status)
