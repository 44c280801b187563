"""The kinds of failure, by what should happen next."""


class UserError(Exception):
    """Something that the user has to put right. The message says what; no traceback is shown."""


class LoginRefused(UserError):
    """At the start it is a mistake in the config. A replica that has logged in before tries again."""


class Misfit(Exception):
    """A value that its field can't hold. The message never quotes the value, since it reaches logs."""

    def __init__(self, message: str, reason: str = "wrong_type") -> None:
        super().__init__(message)
        self.reason = reason


class Unavailable(Exception):
    """A failure that waiting may mend. The daemon drops its work in hand and resumes from the model log."""


def printable(value: object) -> str:
    """Text for one line of a terminal or a log, with control characters spelled out."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))
