# Each model's outputs are recorded while it is loaded, so that two models are never held at once.


rule record:
    input:
        ancient(RUN.needs("record")),
    output:
        RUN.entry("record"),
    log:
        RUN.log("record"),
    priority: RUN.fact("record", "priority")
    group:
        RUN.fact("record", "group")
    threads: RUN.threads
    resources:
        mem_mb=RUN.fact("record", "memory_mb"),
        loaded_models=1,
    run:
        RUN.perform(output)


rule compare:
    input:
        ancient(RUN.needs("compare")),
    output:
        RUN.entry("compare"),
    log:
        RUN.log("compare"),
    threads: RUN.threads
    resources:
        mem_mb=RUN.fact("compare", "memory_mb"),
        loaded_models=1,
    run:
        RUN.perform(output)
