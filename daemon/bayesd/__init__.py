"""Online Naive Bayes for Kafka. `Classifier` is the same model in Python, with no broker."""

from typing import TYPE_CHECKING, Any

from bayesd.errors import UserError

if TYPE_CHECKING:
    from bayesd.classifier import Classifier

__all__ = ["Classifier", "UserError"]


def __getattr__(name: str) -> Any:
    """numpy and the rest are imported at first use, so that the command line starts quickly."""
    if name != "Classifier":
        raise AttributeError(f"module 'bayesd' has no attribute {name!r}")
    from bayesd.classifier import Classifier

    return Classifier
