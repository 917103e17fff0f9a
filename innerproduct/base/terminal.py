"""Lines for the terminal. They can hold a user's text, so nothing in them may act as a control character."""

import sys

from innerproduct.text import visible


def say(text: str) -> None:
    sys.stderr.write("".join(visible(line) + "\n" for line in text.split("\n")))  # at once: workers share the stream
    sys.stderr.flush()


def say_refusal(message: str) -> None:
    say(f"Error: {message}")
