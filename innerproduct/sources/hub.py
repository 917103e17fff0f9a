"""Ask the Hugging Face Hub, with time limits, and turn each way of failing into its own message."""

import errno
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import sleep
from typing import Any, TypeVar

from huggingface_hub import HfApi, constants, errors, get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.file_download import repo_folder_name
from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status, httpx, parse_ratelimit_headers

from innerproduct.base.errors import UserError
from innerproduct.base.terminal import say
from innerproduct.sources.lock import is_commit
from innerproduct.sources.unfetchable import HubDown, Unfetchable

LISTING_SECONDS = 8
PASSING = (429, 502, 503, 504)
PAUSES = (0.5, 1, 2)  # before each further try, unless the Hub names its own
PATIENCE_SECONDS = 60
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS)
OFFLINE_MEND = "Check the network, or use a commit that is already downloaded or a `path:` folder."
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Listing:
    commit: str
    folder: str  # where the cache keeps its files
    files: list[str]
    values: int  # 0 where the Hub does not say


def list_files(repo: str, revision: str) -> Listing:
    info = _ask(repo, revision, lambda: HfApi().model_info(repo, revision=revision, timeout=LISTING_SECONDS))
    commit = info.sha or ""
    if not is_commit(commit) or (is_commit(revision) and commit != revision):
        raise Unfetchable(f"the Hub gave another commit for {repo} than {revision}. Check the revision.")
    values = info.safetensors.total if info.safetensors else 0
    return Listing(commit, str(snapshot_folder(repo, commit)), [file.rfilename for file in info.siblings or []], values)


def cache_folder(repo: str) -> Path:
    return Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=repo, repo_type="model")).absolute()


def snapshot_folder(repo: str, commit: str) -> Path:
    return cache_folder(repo) / "snapshots" / commit


def check_access(repo: str, commit: str, name: str) -> int | None:
    """The file's size. A download retries for minutes; this fails at once. A mirror can be slow on a large file."""
    seconds = min(constants.HF_HUB_ETAG_TIMEOUT, 120)
    address = hf_hub_url(repo, name, revision=commit)
    return _ask(repo, commit, lambda: get_hf_file_metadata(address, timeout=seconds)).size


def read_start(repo: str, commit: str, name: str, size: int) -> bytes:
    def request() -> bytes:
        url, headers = hf_hub_url(repo, name, revision=commit), build_hf_headers() | {"Range": f"bytes=0-{size - 1}"}
        seconds = constants.HF_HUB_DOWNLOAD_TIMEOUT
        with get_session().stream("GET", url, headers=headers, timeout=seconds, follow_redirects=True) as response:
            hf_raise_for_status(response)
            return next(response.iter_bytes(size), b"")  # a mirror may send the whole file all the same

    return _ask(repo, commit, request)


def download(repo: str, commit: str, name: str) -> None:
    path = snapshot_folder(repo, commit) / name
    if not path.is_file():
        check_access(repo, commit, name)
        _ask(repo, commit, lambda: hf_hub_download(repo, name, revision=commit))
    if not path.is_file():
        raise Unfetchable(f"the Hub sent {name} of {repo} from another commit than {commit}. Check the mirror.")


def _ask(repo: str, revision: str, request: Callable[[], Answer]) -> Answer:
    """Not the library's own backoff, which would wait out any pause, however long, five times."""
    pauses, waited = iter(PAUSES), 0.0
    while True:
        try:
            return request()
        except Exception as error:  # Xet's own failures are plain RuntimeErrors
            # Downloads wrap the real failure.
            cause = (isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__) or error
            pause = _pause(getattr(cause, "response", None), next(pauses, None))
            if pause is None or waited + pause > PATIENCE_SECONDS:
                raise _explain(cause, repo, revision) from None
        say(f"The Hub is busy, so {repo} is asked for again in {pause:g} s.")
        sleep(pause)
        waited += pause


def _pause(response: Any, usual: float | None) -> float | None:
    if usual is None or getattr(response, "status_code", None) not in PASSING:
        return None
    if (limit := parse_ratelimit_headers(response.headers)) and limit.remaining == 0:
        return max(limit.reset_in_seconds, usual)
    asked = response.headers.get("Retry-After", "").strip()
    return max(int(asked), usual) if asked.isdecimal() else usual


def _explain(error: BaseException, repo: str, revision: str) -> UserError:
    # These go into numbers.json, so they hold nothing that varies between runs, such as a request id.
    status = getattr(getattr(error, "response", None), "status_code", None)
    said = str(getattr(error, "server_message", None))
    if isinstance(error, errors.GatedRepoError):
        return Unfetchable(f"{repo} is gated. Accept its terms on its Hub page, then run `hf auth login`.")
    if status == 401 and re.search("credentials in authorization|token", said, re.IGNORECASE):
        return Unfetchable("the Hub says that your token is invalid or expired. Mend HF_TOKEN, or run `hf auth login`.")
    if isinstance(error, errors.RevisionNotFoundError):
        return Unfetchable(f"{repo} has no revision {revision!r}. Check the branch, tag or commit.")
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return Unfetchable(f"a file that {repo} lists at {revision} is not on the Hub. Try another revision.")
    if isinstance(error, errors.RepositoryNotFoundError) or status in (401, 404):
        return Unfetchable(f"the repo {repo} was not found. Check its spelling; if it is private, run `hf auth login`.")
    if status == 403:
        return Unfetchable(f"the Hub refused access to {repo} (HTTP 403). Check your token, proxy or mirror.")
    if status == 429:
        return HubDown(f"the Hub's rate limit was reached (HTTP 429) at {repo}. Wait a few minutes, or log in.")
    if status is not None:
        return (HubDown if status >= 500 else Unfetchable)(
            f"the Hub failed with HTTP {status} for {repo}. Try again later."
        )
    if isinstance(error, errors.OfflineModeIsEnabled):
        return HubDown("it is not downloaded yet, and HF_HUB_OFFLINE is set. Unset that variable.")
    if isinstance(error, httpx.TimeoutException):
        return HubDown(f"the Hub did not answer in time (timed out). {OFFLINE_MEND}")
    if isinstance(error, httpx.HTTPError):
        return HubDown(f"the Hub cannot be reached: no network connection. {OFFLINE_MEND}")
    for number in NO_ROOM:
        if getattr(error, "errno", None) == number or f"(os error {number})" in str(error):
            cause = os.strerror(number)
            return UserError(f"{repo} cannot be stored in the model cache: {cause}. Free space, or set HF_HOME.")
    if isinstance(error, RuntimeError):
        return Unfetchable(f"the download of {repo} failed in Xet. Try again, or set HF_HUB_DISABLE_XET=1.")
    return Unfetchable(f"the Hub's answer for {repo} was incomplete ({type(error).__name__}). Try again later.")
