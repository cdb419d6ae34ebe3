"""One run on many machines: its supervisor hands attempts and checks to runners, as Docket's tasks."""

from importlib.util import find_spec

from lanemem.errors import LanememError


def require_docket() -> None:
    """Before any module of this package is imported."""
    if find_spec("docket") is None:
        raise LanememError(
            "runners need the extra `cluster`. Install it with: pip install 'lanemem[cluster]'"
        )
