"""Users' text as a name in a tool that allows only some characters."""

import hashlib
import re

_LONGEST = 180  # MLflow takes 250 characters, and callers add a few
_DEPLOYMENT_BANS = r"[/%&><{}]"  # Prefect's own, and the braces of prefect.yaml's templates


def short_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:6]


def legal_name(text: str, banned: str) -> str:
    """`text` without the characters that the pattern `banned` matches. Different texts stay different."""
    name = re.sub(banned, "_", text)[:_LONGEST]
    return name if name == text else f"{name}-{short_digest(text)}"


def deployment_name(project_name: str) -> str:
    return legal_name(project_name, _DEPLOYMENT_BANS)
