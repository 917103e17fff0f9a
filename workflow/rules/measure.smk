# One rule for each file in steps/. An output is named for its cache key, so a file's age says nothing.

for step in RUN.steps.values():

    rule:
        name:
            step.name
        input:
            ancient(RUN.needs(step.name)),
        output:
            RUN.entry(step.name),
        log:
            RUN.log(step.name),
        priority: RUN.fact(step.name, "priority")
        group:
            None if step.is_foundation else RUN.fact(step.name, "group")
        localrule: step.is_foundation
        threads: 1 if step.is_foundation else RUN.threads
        resources:
            mem_mb=RUN.fact(step.name, "memory_mb"),
            loaded_models=0 if step.is_foundation else 1,
        run:
            RUN.perform(output)
