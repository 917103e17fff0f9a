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
