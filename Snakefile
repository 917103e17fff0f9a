# config → resolved models → measure → plot → numbers.json → report → archive

from innerproduct.pipeline.launch import start
from innerproduct.pipeline.run import OUTPUTS

RUN = start(workflow)


wildcard_constraints:
    key="[0-9a-f]+",


rule all:
    input:
        RUN.targets,
    localrule: True


include: "workflow/rules/measure.smk"
include: "workflow/rules/compare.smk"
include: "workflow/rules/report.smk"


onsuccess:
    RUN.finish()
