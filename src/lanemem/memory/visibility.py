"""The one rule for who may see what. Every read puts it into its SQL, before any limit."""

from collections.abc import Iterable

from lanemem.identity import Identity

# For any row source with the columns agent, visibility, user and app.
VISIBLE = """(
    (visibility = 'team' OR (NOT :shared AND (visibility = 'personal' OR agent = :agent)))
    AND (:user IS NULL OR user IS NULL OR user = :user)
    AND (:app IS NULL OR app IS NULL OR app = :app)
)"""


def parameters(viewer: Identity) -> dict[str, object]:
    return {"agent": viewer.agent, "shared": viewer.shared, "user": viewer.user, "app": viewer.app}


def strictest(visibilities: Iterable[str]) -> str:
    return max(visibilities, key=("team", "personal", "private").index, default="team")
