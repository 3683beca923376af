import time

import pytest
from django.core.cache import cache
from django.test import Client

from memory.models import User
from mpr_site.auth import sign_in_throttle as throttle

PASSWORD = "correct horse battery"
TRIES = 3


@pytest.fixture(autouse=True)
def _ada(db, monkeypatch):
    User.objects.create_user("ada", password=PASSWORD)
    monkeypatch.setattr(throttle, "TRIES_FOR_NAME_FROM_ADDRESS", TRIES)
    monkeypatch.setattr(throttle, "TRIES_FROM_ADDRESS", 2 * TRIES)
    monkeypatch.setattr(throttle, "TRIES_FOR_NAME", 3 * TRIES)
    cache.clear()
    yield
    cache.clear()


def sign_in(name="ada", password="wrong", address="192.0.2.1", forwarded=""):
    form = {"username": name, "password": password}
    return Client().post("/sign-in", form, REMOTE_ADDR=address, HTTP_X_FORWARDED_FOR=forwarded)


def test_wrong_passwords_shut_out_that_address_for_a_while_and_no_other(monkeypatch):
    assert [sign_in(name).status_code for name in ("ada", " ADA ", "ａda")] == [200] * TRIES

    refused = sign_in(password=PASSWORD)

    assert refused.status_code == 429
    assert 0 < int(refused["Retry-After"]) <= throttle.WINDOW_SECONDS
    assert sign_in(password=PASSWORD, address="192.0.2.2").status_code == 302
    later = time.time() + int(refused["Retry-After"])
    monkeypatch.setattr(time, "time", lambda: later)
    assert sign_in(password=PASSWORD).status_code == 302


def test_right_passwords_are_not_counted():
    assert {sign_in(password=PASSWORD).status_code for _ in range(2 * TRIES)} == {302}


def test_many_names_from_one_address_and_one_name_from_many_are_both_stopped():
    assert [sign_in(f"user{n}").status_code for n in range(2 * TRIES + 1)][-2:] == [200, 429]
    assert [sign_in(address=f"198.51.100.{n}").status_code for n in range(3 * TRIES + 1)][-2:] == [200, 429]


def test_forwarded_address_is_ignored_where_there_is_no_proxy():
    assert [sign_in(forwarded=f"198.51.100.{n}").status_code for n in range(TRIES + 1)][-1] == 429


@pytest.mark.parametrize("client_address", ["203.0.113.7", "203.0.113.7:{}", "[2001:db8::7]:{}", "2001:db8::7"])
def test_behind_a_proxy_the_address_that_it_added_is_counted(settings, client_address):
    settings.MPR_PROXIES = 1
    chains = [f"198.51.100.{n}, {client_address.format(4000 + n)}" for n in range(TRIES + 1)]

    assert [sign_in(forwarded=chain).status_code for chain in chains][-2:] == [200, 429]
    assert sign_in(forwarded="203.0.113.8").status_code == 200
