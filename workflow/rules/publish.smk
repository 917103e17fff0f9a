rule publish:
    """Copy the current results from the cache to their stable names, all or none."""
    input:
        results=RUN.everything,
    output:
        # `update` keeps the last good report in place until the new one is ready.
        [update(path) for path in REPORT],
    log:
        "results/.cache/logs/publish.log",
    localrule: True
    message:
        "publish to results/"
    run:
        RUN.publish(log)


rule archive:
    """Pack results/, with all that made them, as results/archive-<fingerprint>.zip."""
    input:
        REPORT,
    log:
        "results/.cache/logs/archive.log",
    localrule: True
    message:
        "write the archive"
    run:
        from innerproduct.archive.create import write_archive

        RUN.archive(log, partial(write_archive, SETTINGS, RUN.plan))
