from innerproduct.pipeline.compare import compare_pair


rule compare:
    """Set a checkpoint against a reference, in a worker that loads one of them at a time."""
    input:
        fetched=RUN.needs,
    output:
        "results/.cache/compare/{key}.json",
    log:
        "results/.cache/logs/compare/{key}.log",
    priority: 1001
    threads: SETTINGS.threads
    resources:
        mem_mb=lambda wildcards: RUN.job(wildcards).memory_mb + RUN.overhead_mb,
        gpu=lambda wildcards: int(RUN.plan.machine.device == "cuda" and RUN.job(wildcards).loads),
    params:
        reference=lambda wildcards: RUN.job(wildcards).models[0],
        other=lambda wildcards: RUN.job(wildcards).models[1],
        prompt=lambda wildcards: SETTINGS.inputs["prompt"],
        costs=SETTINGS.compare_costs,
        machine=lambda wildcards: RUN.plan.machine,
    message:
        "compare {params.reference} with {params.other}"
    run:
        pair = RUN.source(params.reference), RUN.source(params.other)
        task = partial(compare_pair, *pair, params.prompt, RUN.plan.compare_text, params.costs, params.machine)
        RUN.in_worker(wildcards, log, task)
