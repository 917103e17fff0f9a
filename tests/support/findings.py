"""Read each finding as a reader would, and look its numbers up in the tables that it links to."""

import csv
import re
from decimal import Decimal
from html import unescape
from urllib.parse import unquote

FINDING = re.compile(r'<aside class="note finding">(.*?)</aside>', re.DOTALL)
# Tokens, names in code, formulas and definitions may hold digits, and are no numbers.
NOT_PROSE = re.compile(r'<(bdi|code|math)\b.*?</\1>|<span class="tip".*?</span>|<p class="sources">.*', re.DOTALL)
NUMBER = re.compile(r"(?<![\w.<>])(\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?)(%| [kMGTPE](?=[A-Z]|\b))?(?!\w|\.\d)")
UNITS = {"%": -2, "": 0} | {f" {prefix}": 3 * power for power, prefix in enumerate("kMGTPE", start=1)}


def numbers_without_a_table(results, models):
    """Each as (the number, its finding's text), and how many were looked up. A sign may be said in words."""
    missing, checked = [], 0
    for finding in FINDING.findall((results / "report.html").read_text("utf-8")):
        text = unescape(re.sub("<[^>]+>", " ", NOT_PROSE.sub(" ", finding))).replace("−", "-")
        for name in sorted(models, key=len, reverse=True):
            text = text.replace(name, "the model")
        stored = {value for path in re.findall('href="([^"]*)" download', finding) for value in _values(results, path)}
        for number, unit in NUMBER.findall(text):
            printed = Decimal(number.replace(",", "")).scaleb(UNITS[unit])
            rounding = 0.5001 * 10 ** printed.as_tuple().exponent if unit or not number.isdecimal() else 0.5
            found = any(abs(value - float(printed)) <= rounding for value in stored)
            is_head = "head" in text.lower() and re.fullmatch(r"\d+\.\d+", number) and not unit  # block.head
            checked += 1
            if not (found or printed in (0, 1) or (is_head and set(map(float, number.split("."))) <= stored)):
                missing.append((number + unit, " ".join(text.split())))
    return missing, checked


def _values(results, path):
    with (results / unquote(path)).open(encoding="utf-8") as file:
        rows = list(csv.reader(file))[1:]
    cells = (cell for row in rows for cell in (row[1:] if path.startswith("numbers/") else row))
    return {float(number) for cell in cells for number in re.findall(r"\d+(?:\.\d+)?(?:e[-+]?\d+)?", cell)}
