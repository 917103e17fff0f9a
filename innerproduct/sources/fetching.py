"""Download what resolving left for later: the weights."""

from innerproduct.base.terminal import say
from innerproduct.sources.source import Source


def fetch(source: Source) -> None:
    from innerproduct.sources import hub  # slow to import

    for name in source.to_download:
        say(f"{source.name}: downloading {name} from {source.repo} at {(source.commit or '')[:12]}")
        hub.download(source.repo or "", source.commit or "", name)
