"""Download what resolving left for later: the weights."""

from innerproduct.base.errors import UserError
from innerproduct.base.terminal import say
from innerproduct.sources.source import Source


def fetch(source: Source) -> None:
    from innerproduct.sources import hub  # slow to import

    if source.base:
        fetch(source.base)
    repo, commit = source.repo or "", source.commit or ""
    for name in source.to_download:
        say(f"{source.name}: downloading {name} from {repo} at {commit[:12]}")
        try:
            hub.download(repo, commit, name)
        except UserError as error:
            raise type(error)(f"{name} could not be downloaded: {error}") from None
