"""Settings of the ready site. docs/ready-site.md lists the variables they read."""

import editor_actions
from editor_site import environment

DATA_FOLDER = environment.data_folder()
PORT = environment.number("PORT", 8000, environment.HIGHEST_PORT)
WEB_THREADS = environment.number("WEB_THREADS", 8)
WORKER_CONCURRENCY = environment.number("WORKER_CONCURRENCY", 50)

DEBUG = False
SECRET_KEY = environment.text("SECRET_KEY") or environment.secret_key(DATA_FOLDER)
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
ROOT_URLCONF = "editor_site.urls"
WSGI_APPLICATION = "editor_site.wsgi.application"

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    *editor_actions.APPS,
    "editor_site",
    "editor_site.content",
]

MIDDLEWARE = [
    "editor_site.middleware.content_security_policy",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    },
]

# One connection for each web thread. A worker's many threads share as few, since they mostly wait
# for the provider: with a connection each, a large batch takes 1.7 times as long.
DATABASES = {"default": environment.database(DATA_FOLDER, pool_size=max(WEB_THREADS, 4))}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.NumericPasswordValidator"},
]
LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"

LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("de", "Deutsch")]
TIME_ZONE = environment.time_zone()

STATIC_URL = "/static/"
# Serving from the apps' own folders leaves no collectstatic step to forget.
WHITENOISE_USE_FINDERS = True
MEDIA_URL = "/media/"
MEDIA_ROOT = DATA_FOLDER / "media"
FILE_UPLOAD_PERMISSIONS = 0o600
FILE_UPLOAD_DIRECTORY_PERMISSIONS = 0o700

# With DEBUG off, Django's default would only mail errors to ADMINS.
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
}

AGENT_PROVIDERS = {"default": environment.provider()}

_broker = environment.address("CELERY_BROKER_URL", "redis", "rediss", "amqp", "amqps")
AGENT_USE_CELERY = _broker is not None
CELERY_BROKER_URL = environment.text("CELERY_BROKER_URL")
CELERY_BROKER_USE_SSL = _broker and environment.broker_tls(_broker)
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
if _broker and _broker.scheme.startswith("redis"):
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        # The sweep sends lost messages again. With Kombu 5.7 trying to as well, a worker that
        # holds messages exits when Redis goes away.
        "ack_emulation": False,
        "socket_connect_timeout": 5,
        "socket_timeout": 5,
    }
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_POOL = "threads"
CELERY_WORKER_CONCURRENCY = WORKER_CONCURRENCY
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_BEAT_SCHEDULE = {
    # Sweeps that piled up while no worker ran would only stand in the way of runs.
    "sweep": {"task": "agent_runtime.sweep", "schedule": 30, "options": {"expires": 300}}
}
CELERY_BEAT_SCHEDULE_FILENAME = str(DATA_FOLDER / "beat-schedule")

EMAIL_BACKEND = "django.core.mail.backends.dummy.EmailBackend"
if environment.text("EMAIL_HOST"):
    EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    EMAIL_HOST = environment.text("EMAIL_HOST")
    EMAIL_USE_TLS = environment.mail_security() == "starttls"
    EMAIL_USE_SSL = environment.mail_security() == "tls"
    EMAIL_PORT = environment.number(
        "EMAIL_PORT", 465 if EMAIL_USE_SSL else 587, environment.HIGHEST_PORT
    )
    EMAIL_HOST_USER = environment.text("EMAIL_HOST_USER")
    EMAIL_HOST_PASSWORD = environment.text("EMAIL_HOST_PASSWORD")
    EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = environment.text("DEFAULT_FROM_EMAIL", "webmaster@localhost")

SITE_URL = f"http://127.0.0.1:{PORT}"
if _public := environment.site_url():
    SITE_URL = f"https://{_public.netloc.lower()}"
    ALLOWED_HOSTS.append(str(_public.hostname))
    CSRF_TRUSTED_ORIGINS = [SITE_URL]
    CSRF_COOKIE_SECURE = True
    SESSION_COOKIE_SECURE = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = True
    SECURE_REDIRECT_EXEMPT = [r"^health/$"]
    # Too short for the browsers' preload list, so that stays the operator's decision.
    SECURE_HSTS_SECONDS = 30 * 24 * 60 * 60
    SECURE_HSTS_INCLUDE_SUBDOMAINS = True
    SECURE_HSTS_PRELOAD = True
APPROVALS_SITE_URL = SITE_URL
