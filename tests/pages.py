"""The examples in the README and the docs."""

import re
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / page).read_text(encoding="utf-8"), re.S)
