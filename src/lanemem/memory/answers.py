"""How a question and its answer are kept in one text, so that each can be told from the other."""

from lanemem.text import one_line

_QUESTION = "Question"
_ANSWER = "Answer: "
_WORK = "The work on"
_FEEDBACK = "Feedback: "


def joined(subject: str, question: str, answer: str) -> str:
    """The question is an agent's text. Kept to one line, no part of it can pass for the answer."""
    return f'{_QUESTION} about "{one_line(subject, 200)}": {one_line(question, 2000)}\n{_ANSWER}{answer}'


def with_feedback(subject: str, feedback: str) -> str:
    """A planning agent may have written the subject, so that too is kept apart."""
    return f'{_WORK} "{one_line(subject, 200)}" was sent back.\n{_FEEDBACK}{feedback}'


def is_feedback(text: str) -> bool:
    return text.startswith(_WORK)


def split(text: str) -> tuple[str, str]:
    """The line of the question, and the rest. The first is empty if the text answers no question."""
    for opening, label in ((_QUESTION, _ANSWER), (_WORK, _FEEDBACK)):
        question, found, answer = text.partition(f"\n{label}")
        if found and text.startswith(opening):
            return question, label + answer
    return "", text
