"""Free the cached results that the current config does not use."""

import re
from pathlib import Path

from innerproduct.base.files import read_memo
from innerproduct.base.paths import CACHE
from innerproduct.config.settings import current_config
from innerproduct.pipeline.cache import claim_folder, next_key
from innerproduct.pipeline.setup import LAST_KEYS, Setup


def prune(configfile: list[Path], dry_run: bool) -> int:
    if not CACHE.is_dir():
        print("There is no cache in this folder.")
        return 0
    config = current_config(configfile)
    if not dry_run:
        claim_folder()
    setup = Setup(config)
    plan = setup.plan(writes=False)
    # A cluster's jobs have all the threads that the config asks for, and so have keys of their own.
    elsewhere = (
        setup.plan(writes=False, local=False, names_absent=False) if plan.machine.threads < config.threads else plan
    )
    files = [*CACHE.glob("*/*.json"), *CACHE.glob("*/*.d"), *CACHE.glob("logs/*/*.log")]
    stored = {file.stem: file for file in files if re.fullmatch("[0-9a-f]{24}", file.stem)}
    # An optional model that is absent today may be back tomorrow.
    remembered = read_memo(LAST_KEYS)
    absent = [remembered.get(name, []) for name, source in plan.sources.items() if source.reason or source.lacks_files]
    used = set(plan.jobs).union(elsewhere.jobs, *absent)

    def is_used(key: str) -> bool:
        """A failed or stale try is kept too while it leads to a result in use."""
        while key in stored and key not in used:
            key = next_key(key)
        return key in used

    unused = sorted(file for file in files if file.stem in stored and not is_used(file.stem))
    size = sum(file.stat().st_size for file in unused)
    for file in unused:
        if dry_run:
            print(file)
        else:
            file.unlink()
    print(f"{'Would free' if dry_run else 'Freed'} {size / 1e6:,.1f} MB in {len(unused):,} files.")
    return 0
