# Offline policy evaluation, from raw tables to a report. config/README.md explains the settings.

if workflow.is_main_process and not workflow.configfiles:

    configfile: str(workflow.current_basedir.join("config/config.yaml"))


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"


if study.source == "simulated":

    include: "workflow/rules/simulate.smk"


if study.source in SEPSIS_SOURCES:

    include: "workflow/rules/sepsis.smk"


if study.source == "table":

    include: "workflow/rules/table.smk"


if study.source == "persuasion":

    include: "workflow/rules/persuasion.smk"

else:

    include: "workflow/rules/factors.smk"
    include: "workflow/rules/evaluate.smk"
    include: "workflow/rules/analyses.smk"
    include: "workflow/rules/report.smk"


include: "workflow/rules/track.smk"
include: "workflow/rules/benchmarks.smk"


study.freeze()


rule all:
    default_target: True
    input:
        rules.report.output,
        rules.track.output,
