"""Single sign-on through OpenID Connect, on mozilla-django-oidc's authorization code flow."""

import logging
from functools import cache
from typing import Any
from urllib.parse import quote_plus

import jwt
import requests
from django.conf import settings
from django.contrib.auth.backends import BaseBackend, ModelBackend
from django.core.exceptions import PermissionDenied, SuspiciousOperation
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import path, reverse
from django.views.decorators.cache import never_cache
from mozilla_django_oidc.auth import OIDCAuthenticationBackend
from mozilla_django_oidc.views import OIDCAuthenticationCallbackView, OIDCAuthenticationRequestView

from memory.errors import RefusedError
from memory.models import User
from memory.text import is_storable
from mpr_site.auth import identities
from mpr_site.web.access import SIGNED_IN, Request, page
from mpr_site.web.middleware import Handler
from mpr_site.web.notices import notice
from mpr_site.web.responses import show

logger = logging.getLogger(__name__)

ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"]
BASIC, POST = "client_secret_basic", "client_secret_post"
CLOCK_SKEW_SECONDS = 60
SUBJECT_CHARACTERS = 255
LINKING = "oidc_linking"


@cache
def discover(issuer: str) -> dict[str, Any]:
    """The library's settings for this provider. It is asked on first use, so that MPR starts while it is down."""
    response = requests.get(f"{issuer.rstrip('/')}/.well-known/openid-configuration", timeout=settings.OIDC_TIMEOUT)
    response.raise_for_status()
    provider = response.json()
    if provider["issuer"] != issuer:
        raise RefusedError(f"The provider calls itself {provider['issuer']}. Set MPR_OIDC_ISSUER to exactly that.")
    methods = provider.get("token_endpoint_auth_methods_supported", [])
    offered = POST if POST in methods and BASIC not in methods else BASIC
    method = offered if settings.OIDC_AUTH_METHOD == "auto" else settings.OIDC_AUTH_METHOD
    return {
        "OIDC_OP_AUTHORIZATION_ENDPOINT": provider["authorization_endpoint"],
        "OIDC_OP_TOKEN_ENDPOINT": provider["token_endpoint"],
        "OIDC_OP_USER_ENDPOINT": provider.get("userinfo_endpoint"),
        "OIDC_OP_JWKS_ENDPOINT": provider["jwks_uri"],
        "OIDC_TOKEN_USE_BASIC_AUTH": method == BASIC,
    }


class _DiscoveredSettings:
    @staticmethod
    def get_settings(name: str, *default: Any) -> Any:
        discovered = discover(settings.OIDC_ISSUER)
        return discovered[name] if name in discovered else getattr(settings, name, *default)


class _Exchange(_DiscoveredSettings, OIDCAuthenticationBackend):  # type: ignore[misc]
    def get_token(self, payload: dict[str, str]) -> Any:
        """RFC 6749, 2.3.1 wants the secret form-encoded in a Basic header, which the library leaves out."""
        if self.get_settings("OIDC_TOKEN_USE_BASIC_AUTH"):
            payload["client_secret"] = quote_plus(payload["client_secret"])
        return super().get_token(payload)

    def verify_token(self, token: str, **expected: Any) -> dict[str, Any]:
        """The library checks neither who issued a token nor whom it is for."""
        claims = jwt.decode(
            token,
            self.retrieve_matching_jwk(token),
            algorithms=ALGORITHMS,
            issuer=settings.OIDC_ISSUER,
            audience=settings.OIDC_RP_CLIENT_ID,
            leeway=CLOCK_SKEW_SECONDS,
            options={"require": ["exp", "sub"]},
        )
        if "nonce" in expected and claims.get("nonce") != expected["nonce"]:
            raise jwt.InvalidTokenError("It answers another sign-in")
        if not 0 < len(claims["sub"]) <= SUBJECT_CHARACTERS or not is_storable(claims["sub"]):
            raise jwt.InvalidTokenError("Its subject cannot be stored")
        return claims

    def get_or_create_user(self, access_token: str, id_token: str, claims: dict[str, Any]) -> User:
        user, subject = self.request.user, claims["sub"]
        if self.request.session.pop(LINKING, None) == user.pk and isinstance(user, User):
            identities.link_account(user=user, subject=subject)
        if account := identities.account_of(subject):
            return account
        if self.OIDC_OP_USER_ENDPOINT and not claims.keys() & {"preferred_username", "email"}:
            claims = self.get_userinfo(access_token, id_token, claims)
        return identities.create_account(subject=subject, claims=claims)


class Backend(BaseBackend):
    """Django builds each backend for every request, so what contacts the provider is left to `_Exchange`."""

    def authenticate(self, request: HttpRequest | None, **credentials: Any) -> Any:
        if not settings.OIDC_ENABLED:
            return None
        if "nonce" in credentials:
            return _Exchange().authenticate(request, **credentials)
        # A password must not outlive the person's account at the provider. Owners keep theirs, for when it is down.
        name = credentials.get("username", "")
        if identities.is_linked(name) and not User.objects.filter(username=name, is_superuser=True).exists():
            raise PermissionDenied
        return None

    def get_user(self, user_id: Any) -> Any:
        return ModelBackend().get_user(user_id)


class _Start(_DiscoveredSettings, OIDCAuthenticationRequestView):  # type: ignore[misc]
    pass


class _Callback(_DiscoveredSettings, OIDCAuthenticationCallbackView):  # type: ignore[misc]
    def login_failure(self) -> HttpResponse:
        return _failure(403, "The provider did not sign you in, or your account here is closed.")


def _with_error_pages(view: Handler) -> Handler:
    @never_cache
    def wrapped(request: HttpRequest) -> HttpResponse:
        _require_enabled()
        try:
            return view(request)
        except RefusedError as error:
            return _failure(403, error.message)
        except (jwt.PyJWTError, SuspiciousOperation) as error:
            logger.warning("A single sign-on was refused: %s", error)
            return _failure(403, "The provider's answer could not be trusted. Start again from the sign-in page.")
        except (requests.RequestException, KeyError) as error:
            logger.error("The OpenID provider's answer is missing or incomplete: %s", error)
            return _failure(502, "The provider cannot be reached, or refuses this site. The server's log says more.")

    return wrapped


def _require_enabled() -> None:
    if not settings.OIDC_ENABLED:
        raise Http404


def _failure(status: int, advice: str) -> HttpResponse:
    return notice(status, "Single sign-on did not work", advice)


def _start_linking(request: Request) -> HttpResponse:
    response = link_page(request)
    request.session[LINKING] = request.user.pk
    # The content security policy lets no form lead to another site, even by a redirect.
    response["Refresh"] = f"0; url={reverse('oidc_authentication_init', query={'next': request.path})}"
    return response


def link_page(request: Request) -> HttpResponse:
    _require_enabled()
    linked = identities.is_linked(request.user.username)
    return show(request, "accounts/single_sign_on.html", linked=linked, issuer=settings.OIDC_ISSUER)


urlpatterns = [
    path("authenticate", _with_error_pages(_Start.as_view()), name="oidc_authentication_init"),
    path("callback", _with_error_pages(_Callback.as_view()), name="oidc_authentication_callback"),
    path("link", page(SIGNED_IN, link=_start_linking)(link_page), name="oidc-link"),
]
