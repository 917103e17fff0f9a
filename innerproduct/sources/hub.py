"""Ask the Hugging Face Hub, with time limits, and turn each way of failing into its own message."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_download, hf_hub_url, model_info
from huggingface_hub.utils import httpx

from innerproduct.base.errors import UserError
from innerproduct.sources import hub_cache
from innerproduct.sources.lock import is_commit
from innerproduct.sources.unfetchable import HubDown, Unfetchable

LISTING_SECONDS = 8
OFFLINE_MEND = "Check the network, or use a commit that is already downloaded or a `path:` folder."


@dataclass(frozen=True)
class Listing:
    commit: str
    files: list[str]
    values: int  # 0 where the Hub does not say


def list_files(repo: str, revision: str) -> Listing:
    with _explained(repo, revision):
        info = model_info(repo, revision=revision, timeout=LISTING_SECONDS)
    commit = info.sha or ""
    if not is_commit(commit) or (is_commit(revision) and commit != revision):
        raise Unfetchable(f"the Hub gave another commit for {repo} than {revision}. Check the revision.")
    values = info.safetensors.total if info.safetensors else 0
    return Listing(commit, [file.rfilename for file in info.siblings or []], values)


def check_access(repo: str, commit: str, name: str) -> None:
    """A download retries for minutes; this fails at once. A mirror may take a while to find a large file."""
    with _explained(repo, commit):
        get_hf_file_metadata(hf_hub_url(repo, name, revision=commit), timeout=min(constants.HF_HUB_ETAG_TIMEOUT, 120))


def download(repo: str, commit: str, name: str) -> Path:
    path = hub_cache.snapshot(repo, commit) / name
    if not path.is_file():
        check_access(repo, commit, name)
        with _explained(repo, commit):
            hf_hub_download(repo, name, revision=commit, cache_dir=hub_cache.cache_folder())
    if not path.is_file():
        raise Unfetchable(f"the Hub sent {name} of {repo} from another commit than {commit}. Check the mirror.")
    return path


@contextmanager
def _explained(repo: str, revision: str) -> Iterator[None]:
    try:
        yield
    except (OSError, httpx.HTTPError, ValueError, KeyError, TypeError) as error:
        # Downloads wrap the real failure.
        wrapped = isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__
        raise _explain(wrapped or error, repo, revision) from None


def _explain(error: BaseException, repo: str, revision: str) -> UserError:
    # These go into numbers.json, so they hold nothing that varies between runs, such as a request id.
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, errors.GatedRepoError):
        return Unfetchable(f"{repo} is gated. Accept its terms on its Hub page, then run `hf auth login`.")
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
        return Unfetchable(f"the Hub failed with HTTP {status} for {repo}. Try again later.")
    if isinstance(error, errors.OfflineModeIsEnabled):
        return HubDown("it is not downloaded yet, and HF_HUB_OFFLINE is set. Unset that variable.")
    if isinstance(error, httpx.TimeoutException):
        return HubDown(f"the Hub did not answer in time (timed out). {OFFLINE_MEND}")
    if isinstance(error, httpx.HTTPError):
        return HubDown(f"the Hub cannot be reached: no network connection. {OFFLINE_MEND}")
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
        return UserError(f"{repo} cannot be stored in the model cache: {error.strerror}. Free space, or set HF_HOME.")
    return Unfetchable(f"the Hub's answer for {repo} was incomplete ({type(error).__name__}). Try again later.")
