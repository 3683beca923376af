"""All settings, read from the environment. docs/configuration.md lists the variables."""

import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import dj_database_url
from django.core.exceptions import ImproperlyConfigured
from platformdirs import user_data_path

from memory import limits
from mpr_site import environment as env
from mpr_site.web.static_files import static_url

PACKAGE_DIR = Path(__file__).resolve().parent
DATA_DIR = env.folder("MPR_DATA_DIR", user_data_path("mpr"))

DEBUG = False
MPR_SECRET_KEY = env.secret("MPR_SECRET_KEY")
SECRET_KEY = MPR_SECRET_KEY or env.stored_secret(DATA_DIR / "secret-key")

# Address

SITE_URL = env.origin("MPR_URL")
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *env.text("MPR_ALLOWED_HOSTS").replace(",", " ").split()]
if SITE_URL:
    ALLOWED_HOSTS.append(urlsplit(SITE_URL).hostname or "")
    CSRF_TRUSTED_ORIGINS = [SITE_URL]

BEHIND_TLS = SITE_URL.startswith("https:")
MPR_PROXIES = env.number("MPR_PROXIES", 1 if BEHIND_TLS else 0, least=0)
if BEHIND_TLS:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_HSTS_INCLUDE_SUBDOMAINS = True
    # An agent inside the network may come past the proxy, and a redirect would turn its POST into a GET.
    SECURE_REDIRECT_EXEMPT = [r"^(api/)?v1/"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    # Asking browsers to preload a domain is for its owner to decide.
    SILENCED_SYSTEM_CHECKS = ["security.W021"]

# Access

MPR_HOLD_SECONDS = env.number("MPR_HOLD_SECONDS", 3600)
MPR_REQUESTS_PER_MINUTE = env.number("MPR_REQUESTS_PER_MINUTE", 6000)
MPR_METRICS_TOKEN = env.text("MPR_METRICS_TOKEN")
# The throttles count here. With the default size, a few hundred made-up names would push real counts out.
CACHES = {"default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache", "OPTIONS": {"MAX_ENTRIES": 100_000}}}

AUTHENTICATION_BACKENDS = ["mpr_site.oidc.Backend", "django.contrib.auth.backends.ModelBackend"]
OIDC_ENABLED = env.all_or_none("MPR_OIDC_ISSUER", "MPR_OIDC_CLIENT_ID", "MPR_OIDC_CLIENT_SECRET")
OIDC_ISSUER = env.url("MPR_OIDC_ISSUER", "https", "http")
OIDC_RP_CLIENT_ID = env.text("MPR_OIDC_CLIENT_ID")
OIDC_RP_CLIENT_SECRET = env.text("MPR_OIDC_CLIENT_SECRET")
OIDC_AUTH_METHOD = env.choice("MPR_OIDC_AUTH_METHOD", "auto", "client_secret_basic", "client_secret_post")
OIDC_RP_SCOPES = "openid profile email"
OIDC_USE_PKCE = True
OIDC_TIMEOUT = 10

# Storage

DATABASES: dict[str, Any]
if database_url := env.url("DATABASE_URL", "postgresql", "postgres"):
    DATABASES = {"default": dj_database_url.parse(database_url, conn_max_age=600, conn_health_checks=True)}
    if not DATABASES["default"]["NAME"]:
        raise ImproperlyConfigured("DATABASE_URL names no database. Set it to postgresql://USER:PASSWORD@HOST/NAME.")
    # A cursor outlives its transaction, and a pooler such as PgBouncer may then hand its connection to another client.
    DATABASES["default"]["DISABLE_SERVER_SIDE_CURSORS"] = True
    # Without keep-alives, a connection to a host that has vanished waits for hours.
    DATABASES["default"]["OPTIONS"] = {
        **{"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3},
        **DATABASES["default"].get("OPTIONS", {}),
    }
else:
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": DATA_DIR / "mpr.sqlite3",
            "CONN_MAX_AGE": None,
            "OPTIONS": {
                # A deferred transaction that turns to writing fails at once instead of waiting for the lock.
                "transaction_mode": "IMMEDIATE",
                "timeout": 30,
                "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON",
            },
        }
    }
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Background work

# By default it outlasts a hold, and then the allowance.
MPR_LIVE_IDLE_SECONDS = env.number("MPR_LIVE_IDLE_SECONDS", 7200)
REDIS_URL = env.url("REDIS_URL", "redis", "rediss")
CELERY_BROKER_URL = REDIS_URL or "memory://localhost/"
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any] = (
    # An acknowledgement that failed to reach Redis would use up its worker's slot for good, so none is sent.
    {
        "socket_connect_timeout": 1,
        "socket_timeout": 5,
        "max_retries": 0,
        "global_keyprefix": "mpr:",
        "ack_emulation": False,
    }
    if REDIS_URL
    else {"polling_interval": 0.05}
)
if REDIS_URL.startswith("rediss:") and "ssl_cert_reqs" not in REDIS_URL:
    # Left to itself, Celery would accept any certificate.
    CELERY_BROKER_USE_SSL = {"ssl_cert_reqs": "required"}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_RESULT_EXPIRES = None
CELERY_TASK_DEFAULT_QUEUE = "default"
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False
# With these two, a busy worker holds no message that an idle one could take.
CELERY_TASK_ACKS_LATE = bool(REDIS_URL)
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = False
CELERY_WORKER_ENABLE_PREFETCH_COUNT_REDUCTION = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_PROC_ALIVE_TIMEOUT = 60
CELERY_BEAT_SCHEDULE = {
    task: {"task": task, "schedule": seconds, "options": {"queue": "upkeep", "expires": seconds * 3, "time_limit": 600}}
    for task, seconds in {
        "memory.tasks.sweep_jobs": 2,
        "memory.tasks.empty_write_ahead_log": 5,
        "memory.tasks.embed_new_text": 10,
        "governance.tasks.expire_due_rules": 15,
        "reflection.tasks.assemble_traces": 3,
        "reflection.tasks.finish_idle_episodes": 10,
        "reflection.tasks.screen_new_episodes": 3,
        "reflection.lessons.flagging.flag_overlapping_rules": 30,
        "evaluation.tasks.start_recounts": 5,
        "reflection.uploads.drop_old_files": 3600,
        "mpr_site.tasks.settle_counters": 30,
        "mpr_site.tasks.clear_expired_sessions": 3600,
        "mpr_site.tasks.queue_batches": 2,
        "mpr_site.tasks.check_alerts": 10,
        "mpr_site.tasks.delete_old_notifications": 3600,
    }.items()
}

# Models

MPR_MODEL = env.text("MPR_MODEL")
MPR_MODEL_TIMEOUT = env.number("MPR_MODEL_TIMEOUT", 300)
MPR_PROMPT_TOKENS = env.number("MPR_PROMPT_TOKENS", 24_000, least=1000)
MPR_REPLY_TOKENS = env.number("MPR_REPLY_TOKENS", 16_000, least=100)
MPR_REASONING_EFFORT = env.text("MPR_REASONING_EFFORT")
OPENAI_BASE_URL = env.url("OPENAI_BASE_URL", "https", "http")
OPENAI_API_KEY = env.text("OPENAI_API_KEY")
MPR_EMBEDDINGS = env.choice("MPR_EMBEDDINGS", "local", "off")

# Notifications

env.all_or_none("MPR_SMTP_URL", "MPR_EMAIL_FROM")
MPR_SMTP_URL = env.url("MPR_SMTP_URL", "smtp", "smtps")
DEFAULT_FROM_EMAIL = env.mailbox("MPR_EMAIL_FROM")
smtp = urlsplit(MPR_SMTP_URL)
EMAIL_HOST = smtp.hostname or ""
EMAIL_HOST_USER, EMAIL_HOST_PASSWORD = unquote(smtp.username or ""), unquote(smtp.password or "")
EMAIL_USE_SSL = smtp.scheme == "smtps"
# A password never travels in the clear.
EMAIL_USE_TLS = bool(EMAIL_HOST_USER) and not EMAIL_USE_SSL
EMAIL_PORT = smtp.port or (465 if EMAIL_USE_SSL else 587 if EMAIL_USE_TLS else 25)
EMAIL_TIMEOUT = 15
MPR_WEBHOOK_NETWORKS = env.networks("MPR_WEBHOOK_NETWORKS")

# Django

INSTALLED_APPS = [
    "mpr_site",
    "evaluation",
    "reflection",
    "governance",
    "memory",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "django_htmx",
    "rest_framework",
]
MIDDLEWARE = [
    "mpr_site.monitoring.probes.answer_probes",
    "mpr_site.auth.client_address.find_client",
    "mpr_site.monitoring.logs.log_requests",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "mpr_site.web.middleware.content_security_policy",
    "mpr_site.auth.sign_in_throttle.throttle_sign_ins",
]
ROOT_URLCONF = "mpr_site.urls"
APPEND_SLASH = False
DATA_UPLOAD_MAX_MEMORY_SIZE = limits.EPISODE_BYTES

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A wheel carries the templates inside this package; a checkout has them beside it.
        "DIRS": [] if (PACKAGE_DIR / "templates").is_dir() else [PACKAGE_DIR.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["django.contrib.humanize.templatetags.humanize", "django.templatetags.static"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]
# So that templates/django/forms/field.html takes the place of Django's own.
FORM_RENDERER = "django.forms.renderers.TemplatesSetting"
STATIC_URL = static_url(PACKAGE_DIR / "static")
WHITENOISE_MAX_AGE = 365 * 24 * 3600
WHITENOISE_USE_FINDERS = True

USE_I18N = False
TIME_ZONE = "UTC"

AUTH_USER_MODEL = "memory.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
CSRF_FAILURE_VIEW = "mpr_site.web.errors.expired_form"
LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = LOGOUT_REDIRECT_URL = "/"

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["mpr_site.api.access.BearerAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["mpr_site.api.access.HasRole"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["mpr_site.api.bodies.JsonRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "mpr_site.api.bodies.AlwaysJson",
    "DEFAULT_PAGINATION_CLASS": "mpr_site.api.pagination.Pages",
    "DEFAULT_SCHEMA_CLASS": "mpr_site.api.schema.Schema",
    "EXCEPTION_HANDLER": "mpr_site.api.problems.handle_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "MPR",
    "DESCRIPTION": "Post episodes, give feedback, review proposals, and pull and check rules.",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "COMPONENT_SPLIT_REQUEST": True,
    "ENUM_GENERATE_CHOICE_DESCRIPTION": False,
    "POSTPROCESSING_HOOKS": [],
}

# Logs

IN_TERMINAL = sys.stderr is not None and sys.stderr.isatty()
LOG_FORMAT = env.choice("MPR_LOG_FORMAT", "json", "text", default="text" if IN_TERMINAL else "json")
LOG_LEVEL = env.choice(
    "MPR_LOG_LEVEL", "info", "warning", "error", default="warning" if IN_TERMINAL else "info"
).upper()
LOGGING: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "json": {"()": "mpr_site.monitoring.logs.JsonFormatter"},
        "text": {"()": "mpr_site.monitoring.logs.TextFormatter"},
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": LOG_FORMAT, "level": LOG_LEVEL}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        "memory.tasks": {"level": "INFO"},
        "mpr_site": {"level": "INFO"},
        # Celery's pool logs here, and stops its lines from reaching the root.
        "multiprocessing": {"handlers": ["stderr"], "propagate": False},
    },
}
