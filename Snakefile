# config → fetch → measure and compare → plot → numbers.json → report → archive
#
# RUN.plan gives each job a key, made from all that its result depends on. The key is the name of the job's output, so
# a job runs when that file is missing. docs/architecture.md follows one prompt from the config to the page.

from functools import partial

from innerproduct.pipeline.run import Run

RUN = Run(workflow)
SETTINGS = RUN.settings
REPORT = ["results/report.html", "results/report.pdf", "results/numbers.json"]


wildcard_constraints:
    key="[0-9a-f]+",


rule all:
    input:
        REPORT,
    localrule: True


include: "workflow/rules/fetch.smk"
include: "workflow/rules/measure.smk"
include: "workflow/rules/compare.smk"
include: "workflow/rules/series.smk"
include: "workflow/rules/report.smk"
include: "workflow/rules/publish.smk"


onstart:
    RUN.start()


onsuccess:
    RUN.finish()
