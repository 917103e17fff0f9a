from innerproduct.pipeline.planner import fetch_rule
from innerproduct.sources.fetch import fetch

FETCH = fetch_rule(RUN.steps)


rule:
    """Download a model's weights to the Hugging Face cache. The output records that they are there."""
    name:
        FETCH
    output:
        f"results/.cache/{FETCH}/{{key}}.json",
    log:
        f"results/.cache/logs/{FETCH}/{{key}}.log",
    priority: 2000
    localrule: True
    params:
        model=lambda wildcards: RUN.job(wildcards).models[0],
    message:
        "fetch {params.model}"
    run:
        RUN.in_worker(wildcards, log, partial(fetch, RUN.source(params.model)))
