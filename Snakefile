# Offline policy evaluation, from raw tables to a report. config/README.md explains the settings.

if workflow.is_main_process and not workflow.configfiles:

    configfile: str(workflow.current_basedir.join("config/config.yaml"))


report: "workflow/report/workflow.rst"


include: "workflow/rules/study.smk"


analysis = study.main


include: "workflow/analysis.smk"


if analysis.specifications:

    include: "workflow/rules/specifications.smk"


if analysis.source != "persuasion":

    include: "workflow/rules/report.smk"


include: "workflow/rules/track.smk"
include: "workflow/rules/benchmarks.smk"


study.freeze()


rule all:
    default_target: True
    input:
        rules.report.output,
        rules.track.output,
