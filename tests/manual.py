"""The examples in the manual, for the tests that run them."""

import re

from lab.host import CHECKOUT


def blocks(page, language):
    """The text of each fenced block in that language."""
    return re.findall(rf"^```{language}\n(.*?)^```$", (CHECKOUT / page).read_text(), re.MULTILINE | re.DOTALL)


def block(page, language, word):
    """The only one that has the word."""
    (found,) = (text for text in blocks(page, language) if word in text)
    return found
