"""results/ is wholly old or wholly new, and nothing of the user's is lost."""

import errno
import itertools
import shutil
from pathlib import Path

import pytest

from innerproduct.base.files import files_under, sha256
from innerproduct.base.paths import CACHE, RESULTS
from innerproduct.pipeline.publish import RECEIPTS, Receipt, read_receipt, swap

OLD = {"numbers.json": b"1", "numbers.tex": b"1", "same.csv": b"s", "models/gone/a.csv": b"g"}
NEW = {"numbers.json": b"2", "numbers.tex": b"2", "same.csv": b"s", "models/new/a.csv": b"n", "report.pdf": b"r"}


def publish(files):
    swap(files, Receipt(str(files), {name: sha256(content) for name, content in files.items()}))


def held():
    return {name: file.read_bytes() for name, file in files_under(RESULTS).items()}


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_whichever_write_fails_the_results_are_wholly_old(monkeypatch, error):
    for failing in itertools.count():
        shutil.rmtree(RESULTS, ignore_errors=True)
        publish(OLD)
        (RESULTS / "report.pdf").write_bytes(b"mine")
        calls = itertools.count()

        def fragile(action, calls=calls, failing=failing):
            def call(path, *arguments, **options):
                if arguments[:1] != ("rb",) and options.get("mode") != "rb" and next(calls) == failing:
                    raise error
                return action(path, *arguments, **options)

            return call

        with monkeypatch.context() as patch:
            for name in ("open", "replace", "mkdir"):
                patch.setattr(Path, name, fragile(getattr(Path, name)))
            try:
                publish(NEW)
                break
            except type(error):
                pass
        assert held() == {**OLD, "report.pdf": b"mine"} and not list(RESULTS.rglob("*.partial"))
        assert not read_receipt().is_of(str(NEW)) and not (RESULTS / "models/new").exists()
        publish(NEW)
        assert held() == {**NEW, "report.yours.pdf": b"mine"}
    assert failing > 20 and held() == {**NEW, "report.yours.pdf": b"mine"}


@pytest.mark.parametrize("lose", [RECEIPTS[0].unlink, RECEIPTS[1].unlink, lambda: shutil.rmtree(CACHE)])
def test_dropped_files_go_even_when_a_receipt_is_lost(lose):
    publish(OLD)
    lose()
    publish(NEW)
    assert held() == NEW and not (RESULTS / "models/gone").exists()


def test_what_the_user_wrote_or_edited_is_moved_aside_or_left(capsys):
    publish(OLD)
    own = {"numbers.tex": b"edited", "numbers.yours.tex": b"earlier", "models/gone/a.csv": b"notes"}
    for name, content in own.items():
        (RESULTS / name).write_bytes(content)
    publish(NEW)
    assert held() == own | NEW | {"numbers.yours-2.tex": b"edited"}
    assert "moved aside to results/numbers.yours-2.tex" in capsys.readouterr().err
