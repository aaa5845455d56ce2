"""obstore's clients: their credentials, their patience, and their errors in our own words."""

import os
import re
from collections.abc import Mapping
from datetime import timedelta
from functools import lru_cache
from typing import Any

from recordsmith._errors import Error, import_extra
from recordsmith._text import printable

_PREFIXES = {"s3": "AWS_", "gs": "GOOGLE_", "az": "AZURE_"}
_RETRIES = {
    "max_retries": 1000,  # The time runs out long before.
    "retry_timeout": timedelta(seconds=60),
    "backoff": {"init_backoff": timedelta(seconds=0.2), "max_backoff": timedelta(seconds=4)},
}
_CLIENT_OPTIONS = (
    *("allow_http", "allow_invalid_certificates", "default_content_type", "user_agent"),
    *("connect_timeout", "read_timeout", "timeout", "pool_idle_timeout", "pool_max_idle_per_host"),
    *("http1_only", "http2_only", "proxy_url", "proxy_ca_certificate", "proxy_excludes"),
)
_OWN_CREDENTIALS = re.compile(r"AWS_(ACCESS_KEY_ID|SKIP_SIGNATURE|WEB_IDENTITY_.*|CONTAINER_.*)")
_PROFILE_FILES = {"AWS_SHARED_CREDENTIALS_FILE": "credentials", "AWS_CONFIG_FILE": "config"}
_METADATA_SERVICE = re.compile(r"169\.254\.169\.254|metadata\.google\.internal")


def connect(bucket: str, writing: bool) -> Any:
    prefix = _PREFIXES[bucket[:2]]
    settings = frozenset((name, os.environ[name]) for name in os.environ if name.startswith(prefix))
    return _connect(bucket, settings, writing)


@lru_cache(maxsize=16)
def _connect(bucket: str, settings: frozenset[tuple[str, str]], writing: bool) -> Any:
    """A slow request may take an hour. A download is given up once no byte has come for a while.

    An upload has no such limit, since the server says nothing until it has all of it.
    """
    stores, given = import_extra("obstore.store", "cloud", "object storage"), dict(settings)
    options = {"timeout": "1h"} | ({} if writing else {"read_timeout": "25s"})
    # Options that are passed take the place of all those that obstore found in the environment.
    names = {option: _PREFIXES[bucket[:2]] + option.upper() for option in _CLIENT_OPTIONS}
    options |= {option: given[name] for option, name in names.items() if name in given}
    profile = _aws_profile(given) if bucket.startswith("s3") else {}
    return stores.from_url(bucket, retry_config=_RETRIES, client_options=options, **profile)


def _aws_profile(given: Mapping[str, str]) -> dict[str, Any]:
    """obstore reads only the environment. Files, profiles and SSO are boto3's to read."""
    paths = (given.get(name, f"~/.aws/{file}") for name, file in _PROFILE_FILES.items())
    has_files = any(os.path.isfile(os.path.expanduser(path)) for path in paths)
    if any(map(_OWN_CREDENTIALS.fullmatch, given)) or not (has_files or "AWS_PROFILE" in given):
        return {}
    providers = import_extra("obstore.auth.boto3", "cloud", "reading ~/.aws, with boto3,")
    try:
        (provider := providers.Boto3CredentialProvider())()
    except Exception as error:  # boto3 has many kinds, and a message of its may quote a file.
        raise Error(
            f"the AWS profile {printable(given.get('AWS_PROFILE', 'default'))} gives no "
            f"credentials ({type(error).__name__}). {_advice('s3')} For SSO, run aws sso login."
        ) from None
    if "AWS_REGION" in given:
        provider.config.pop("region", None)
    return {"credential_provider": provider}


def reason(error: Exception, bucket: str, key: str) -> str:
    """Explain an error in our own words, since a server's answer can quote the credentials."""
    text, keys = str(error), _advice(bucket)
    code = re.search(r"<Code>(\w+)</Code>", text)
    status = re.search(r"status code: (\d{3})", text)
    said = code[1] if code else f"HTTP {status[1]}" if status else type(error).__name__
    if said in ("NoSuchBucket", "ContainerNotFound"):
        return "there is no such bucket"
    if isinstance(error, FileNotFoundError):
        return "it is not there"
    if (status and status[1] in ("401", "403")) or said.startswith(("Permission", "Unauth")):
        return f"access is denied ({said}). {keys}"
    if said in ("PermanentRedirect", "AuthorizationHeaderMalformed") or "without LOCATION" in text:
        return "the bucket is in another region. Name it in AWS_REGION."
    if code or status:
        return f"the server answered {said}"
    if "BadScheme" in text:
        return "the endpoint is not https. To allow that, set AWS_ALLOW_HTTP=true."
    words = re.sub(r"\w+://\S+", "", text).replace(key or bucket, "")  # A path may say anything.
    if _METADATA_SERVICE.search(text) or re.search(r"[Cc]redential|[Tt]oken", words):
        return f"no credentials were found. {keys}"
    if re.search(r"error sending request|timed out|HTTP error|body error", text):
        return "the server does not answer, even after retries"
    return f"the store could not be used ({said}). {keys}"


def _advice(bucket: str) -> str:
    places = "the environment or AWS_PROFILE" if bucket.startswith("s3") else "the environment"
    return (
        f"Check the keys and the region in {places}. For a public bucket, set "
        f"{_PREFIXES[bucket[:2]]}SKIP_SIGNATURE=true."
    )
