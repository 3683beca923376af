"""The routes for an orchestrator and Prometheus: /healthz, /readyz and /metrics."""

import shutil
import sqlite3

from django.conf import settings
from django.db import DatabaseError, InterfaceError, connection
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed, JsonResponse
from django.urls import path
from django.utils.crypto import constant_time_compare
from prometheus_client.exposition import generate_latest

from memory import limits
from memory.database.locks import sqlite_timeout
from memory.jobs import heartbeat
from mpr_site.api.access import secret_in
from mpr_site.api.problems import problem
from mpr_site.database.upgrades import is_disk_fault
from mpr_site.monitoring.logs import Handler
from mpr_site.monitoring.metrics import SiteCollector

LEAST_FREE_BYTES = limits.MEGABYTE


def healthz(request: HttpRequest) -> HttpResponse:
    """The process answers."""
    return HttpResponse("ok\n", content_type="text/plain")


def readyz(request: HttpRequest) -> HttpResponse:
    """Whether the database accepts writes. Workers are reported but not required, since jobs wait for them."""
    try:
        workers = "ok" if heartbeat.worker_is_alive() else "silent"
        database = _try_writing()
    except (DatabaseError, InterfaceError):
        database, workers = "down", "unknown"
    if database == "ok":
        return JsonResponse({"database": database, "workers": workers})
    return JsonResponse({"database": database, "workers": workers}, status=503, headers={"Retry-After": "2"})


def _try_writing() -> str:
    """The database's state. Free space is checked too, as a small write can fit in SQLite's log on a full disk."""
    if connection.vendor == "sqlite" and shutil.disk_usage(settings.DATA_DIR).free < LEAST_FREE_BYTES:
        return "full"
    try:
        with sqlite_timeout(0):
            heartbeat.beat("readyz")
    except DatabaseError as error:
        another_writes = getattr(error.__cause__, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
        return "ok" if another_writes else "full" if is_disk_fault(error) else "read-only"
    return "ok"


def metrics(request: HttpRequest) -> HttpResponse:
    if settings.MPR_METRICS_TOKEN and not constant_time_compare(secret_in(request.META), settings.MPR_METRICS_TOKEN):
        return problem(401, "Send the value of MPR_METRICS_TOKEN, as `Authorization: Bearer TOKEN`.")
    return HttpResponse(generate_latest(SiteCollector()), content_type="text/plain; version=0.0.4; charset=utf-8")


urlpatterns = [path("healthz", healthz), path("readyz", readyz), path("metrics", metrics)]


def answer_probes(get_response: Handler) -> Handler:
    """Probes come over plain HTTP to a process's own address, so they are answered before Host and TLS are checked."""
    views = {f"/{route.pattern}": route.callback for route in urlpatterns}

    def middleware(request: HttpRequest) -> HttpResponse:
        if not (view := views.get(request.path)):
            return get_response(request)
        response = view(request) if request.method in ("GET", "HEAD") else HttpResponseNotAllowed(["GET", "HEAD"])
        response["Cache-Control"] = "no-store"
        return response

    return middleware
