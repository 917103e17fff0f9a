# One rule for each file in steps/. The parameters of its `measure` say which inputs it reads, and whether a model.

from innerproduct.pipeline.step_args import load_model, measure_foundation, measure_model

for step in [step for step in RUN.steps.values() if not step.is_foundation]:

    rule:
        """Run a step on one model, in the worker that holds that model."""
        name:
            step.name
        input:
            code=ancient(step.file),
            data=RUN.data,
            fetched=RUN.needs,
        output:
            f"results/.cache/{step.name}/{{key}}.json",
        log:
            f"results/.cache/logs/{step.name}/{{key}}.log",
        priority: lambda wildcards: RUN.job(wildcards).priority
        group:
            lambda wildcards: RUN.job(wildcards).worker
        threads: SETTINGS.threads
        resources:
            mem_mb=lambda wildcards: RUN.job(wildcards).memory_mb + RUN.overhead_mb,
            gpu=lambda wildcards: int(RUN.plan.machine.device == "cuda" and RUN.job(wildcards).loads),
        params:
            step=step.name,
            model=lambda wildcards: RUN.job(wildcards).models[0],
            inputs=lambda wildcards, step=step: SETTINGS.inputs_of(step),
            machine=lambda wildcards: RUN.plan.machine,
        message:
            "{params.model}: {params.step}"
        run:
            source = RUN.source(params.model)
            task = partial(measure_model, RUN.steps[params.step], params.inputs, source, params.machine)
            RUN.in_worker(wildcards, log, task, load=partial(load_model, source, params.machine))


for step in [step for step in RUN.steps.values() if step.is_foundation]:

    rule:
        """Run a step that needs no model."""
        name:
            step.name
        input:
            code=ancient(step.file),
            data=RUN.data,
        output:
            f"results/.cache/{step.name}/{{key}}.json",
        log:
            f"results/.cache/logs/{step.name}/{{key}}.log",
        localrule: True
        params:
            step=step.name,
            inputs=lambda wildcards, step=step: SETTINGS.inputs_of(step),
        message:
            "{params.step}"
        run:
            RUN.in_worker(wildcards, log, partial(measure_foundation, params.step, params.inputs, RUN.plan.machine))
