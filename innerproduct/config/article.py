"""The article that `report.article` names: its front matter, and the files that it is made from."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml

from innerproduct.base import limits
from innerproduct.base.errors import UserError
from innerproduct.base.files import read_text
from innerproduct.base.paths import RESULTS
from innerproduct.config.fields import ReportSettings

FRONT_MATTER = re.compile(r"\A\s*^---[ \t]*\n(?!\s*\n)(.*?\n)(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
COMMENT = re.compile("<!--.*?-->", re.DOTALL)
JINJA_COMMENT = re.compile(r"\{#(?![\w:.-]+[^{}#]*\}).*?#\}", re.DOTALL)  # and not an id, as in {#results}
INCLUDE = re.compile(r"""\{%-?\s*(?:include|import|from)\s+["']([^"']+)["']""")
# The address of an image, straight after its caption or in a definition of its own.
IMAGE = re.compile(r"\]:?[ \t]*\(?<?([^\n<>\[\]]+?\.(?:png|jpe?g|gif|webp|svg))(?=[\s>)]|\Z)", re.IGNORECASE)


@dataclass(frozen=True)
class Article:
    file: Path

    @cached_property
    def texts(self) -> dict[Path, str]:
        """Its own, and that of each file beside it that it includes."""
        texts, waiting = dict[Path, str](), [self.file]
        while waiting:
            if (file := waiting.pop(0)) not in texts:
                if file.is_file() and file.stat().st_size > limits.ARTICLE_BYTES:
                    raise UserError(f"{file} is larger than the limit of {limits.ARTICLE_BYTES:,} bytes. Split it.")
                texts[file] = read_text(file, "report.article")
                waiting += [
                    part
                    for part in map(self.beside, INCLUDE.findall(JINJA_COMMENT.sub("", texts[file])))
                    if part.is_file()
                ]
        return texts

    @cached_property
    def front_matter(self) -> dict[str, Any]:
        """Every value is text, as it was typed."""
        text = self.texts[self.file]
        if (found := FRONT_MATTER.match(text)) is None:
            return {}
        try:
            settings = yaml.load(found[1], yaml.BaseLoader)
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            line = text.count("\n", 0, found.start(1)) + (mark.line if mark else 0) + 1
            mend = "Put quotes round text that holds : # [ or {."
            raise UserError(f"{self.file}, line {line}: the front matter is not valid YAML. {mend}") from None
        return settings if isinstance(settings, dict) else {}

    @property
    def title(self) -> str:
        heading = re.match(r"\s*# +(.+?)[ #]*$", FRONT_MATTER.sub("", self.texts[self.file]), re.MULTILINE)
        title = self.front_matter.get("title") or (heading[1] if heading else self.file.stem)
        return " ".join(": ".join(str(part) for part in (title, self.front_matter.get("subtitle")) if part).split())

    def named_files(self, key: str) -> list[Path]:
        """Those under `bibliography` or `csl` in the front matter."""
        typed = self.front_matter.get(key) or []
        names = [str(name) for name in typed] if isinstance(typed, list) else [str(typed)]
        for name in (name for name in names if not self.beside(name).is_file()):
            raise self.mistake(name, f"{key} names {name}, which is not a file. Its path starts from the article.")
        return [self.beside(name) for name in names]

    def images(self) -> Iterator[Path]:
        """Both the author's own and the steps' figures, which lie under results/. Some may be missing."""
        for text in self.texts.values():
            yield from (
                self.beside(unquote(address.strip()))
                for address in IMAGE.findall(COMMENT.sub("", JINJA_COMMENT.sub("", text)))
            )

    def beside(self, name: str) -> Path:
        return Path(os.path.relpath(self.file.parent / name))

    def mistake(self, written: str, problem: str) -> UserError:
        """At the line that holds what was written, or else the most of it: Pandoc gives no lines."""
        lines = [
            (f"{file}, line {number}", line)
            for file, text in self.texts.items()
            for number, line in enumerate(COMMENT.sub(lambda found: "\n" * found[0].count("\n"), text).split("\n"), 1)
        ]
        exact = re.compile(re.escape(written.strip()) + r"(?![\w-])" * written.strip()[-1:].isalnum())
        place = next((place for place, line in lines if exact.search(line)), None)
        if place is None:
            place = max(lines, key=lambda pair: SequenceMatcher(None, pair[1], written, False).find_longest_match()[2])[
                0
            ]
        return UserError(f"{place}: {problem}")


def read_article(report: ReportSettings) -> Article | None:
    return Article(Path(os.path.relpath(Path(report["article"]).expanduser()))) if "article" in report else None


def article_files(report: ReportSettings) -> list[Path]:
    if (article := read_article(report)) is None:
        return []
    images = [image for image in article.images() if image.is_file() and not image.is_relative_to(RESULTS)]
    files = [*article.texts, *article.named_files("bibliography"), *article.named_files("csl"), *images]
    return list(dict.fromkeys(files))
