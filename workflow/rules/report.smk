# From stored results to the report. These run in workers that have no torch.

from innerproduct.pipeline import assemble


rule plot:
    """Draw one step's result, or every model's together, with a file of steps/plots/."""
    input:
        results=RUN.needs,
    output:
        "results/.cache/plot/{key}.json",
    log:
        "results/.cache/logs/plot/{key}.log",
    localrule: True
    params:
        name=lambda wildcards: RUN.job(wildcards).plot.name,
    message:
        "plot {params.name}"
    run:
        RUN.in_worker(wildcards, log, partial(assemble.draw, RUN.job(wildcards).plot, RUN.job(wildcards).needs))


rule collect:
    """Gather every result into the shape of numbers.json."""
    input:
        results=RUN.needs,
    output:
        "results/.cache/collect/{key}.json",
    log:
        "results/.cache/logs/collect/{key}.log",
    priority: 1
    localrule: True
    message:
        "collect"
    run:
        RUN.in_worker(wildcards, log, partial(assemble.collect, RUN.plan.contents))


rule claims:
    """Judge each published value against those numbers, and export the ones that the config names."""
    input:
        collected=lambda wildcards: RUN.needs(wildcards)[0],
        claims=lambda wildcards: [ancient(file) for file in RUN.plan.claims_files],
    output:
        "results/.cache/claims/{key}.json",
    log:
        "results/.cache/logs/claims/{key}.log",
    priority: 1
    localrule: True
    params:
        export=lambda wildcards: SETTINGS.export,
    message:
        "judge the claims"
    run:
        task = partial(assemble.judge, str(input.collected), RUN.plan.claims_files, RUN.steps, params.export)
        RUN.in_worker(wildcards, log, task)


rule report:
    """Fill templates/ with the numbers, tables and figures, as HTML and PDF."""
    input:
        results=RUN.needs,
    output:
        "results/.cache/report/{key}.json",
    log:
        "results/.cache/logs/report/{key}.log",
    localrule: True
    params:
        settings=lambda wildcards: SETTINGS.report,
    message:
        "write the report"
    run:
        RUN.in_worker(wildcards, log, partial(assemble.render, RUN.plan.numbers, RUN.plan.layout, params.settings))
