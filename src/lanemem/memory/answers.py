"""How a question and its answer are kept in one text, so that each can be told from the other."""

from lanemem.text import one_line

_QUESTION = "Question"
_ANSWER = "Answer: "


def joined(subject: str, question: str, answer: str) -> str:
    """The question is an agent's text. Kept to one line, no part of it can pass for the answer."""
    return f'{_QUESTION} about "{one_line(subject, 200)}": {one_line(question, 2000)}\n{_ANSWER}{answer}'


def split(text: str) -> tuple[str, str]:
    """The line of the question, and the rest. The first is empty if the text answers no question."""
    if not text.startswith(_QUESTION):
        return "", text
    question, found, answer = text.partition(f"\n{_ANSWER}")
    if not found:
        return "", text
    return question, _ANSWER + answer
