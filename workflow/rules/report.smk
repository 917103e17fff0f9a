# From stored results to the report. None of these loads a model or imports torch.

for stage in ("plot", "collect", "claims", "report"):

    rule:
        name:
            stage
        input:
            ancient(RUN.needs(stage)),
        output:
            RUN.entry(stage),
        log:
            RUN.log(stage),
        localrule: True
        run:
            RUN.perform(output)


rule publish:
    input:
        # Snakemake overlooks a job that is due if it follows a repeated one by ancient inputs alone, as after a kill.
        RUN.publishing.needs if RUN.stamps else ancient(RUN.publishing.needs),
        RUN.fresh_plan,
    output:
        # `update` keeps the last good report in place until the new one is ready.
        [update(path) for path in OUTPUTS],
        RUN.stamps,
    log:
        "results/.cache/logs/publish.log",
    localrule: True
    run:
        RUN.publish()


rule archive:
    input:
        RUN.targets,
    log:
        "results/.cache/logs/archive.log",
    localrule: True
    run:
        from innerproduct.archive.writing import write_archive

        RUN.archive(write_archive)
