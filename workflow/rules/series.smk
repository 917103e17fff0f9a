from innerproduct.pipeline.planner import MATRICES
from innerproduct.pipeline.step_args import measure_matrices


rule:
    """Measure how far each matrix of a revision has moved, from the revision before it and from the first."""
    name:
        MATRICES
    input:
        fetched=RUN.needs,
    output:
        f"results/.cache/{MATRICES}/{{key}}.json",
    log:
        f"results/.cache/logs/{MATRICES}/{{key}}.log",
    priority: lambda wildcards: RUN.job(wildcards).priority
    group:
        lambda wildcards: RUN.job(wildcards).worker
    threads: SETTINGS.threads
    resources:
        mem_mb=lambda wildcards: RUN.job(wildcards).memory_mb + RUN.overhead_mb,
        gpu=0,
    params:
        model=lambda wildcards: RUN.job(wildcards).models[0],
        earlier=lambda wildcards: RUN.job(wildcards).earlier,
    message:
        "{params.model}: how far its matrices moved"
    run:
        earlier = {label: RUN.source(name) for label, name in params.earlier.items()}
        task = partial(measure_matrices, RUN.source(params.model), earlier, RUN.plan.machine, wildcards.key)
        RUN.in_worker(wildcards, log, task)
