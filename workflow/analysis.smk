# The stages of one analysis, up to its report. `analysis` is the main one or a specification.


include: "rules/common.smk"


if analysis.source == "simulated":

    include: "rules/simulate.smk"


if analysis.source in SEPSIS_SOURCES:

    include: "rules/sepsis.smk"


if analysis.source == "table":

    include: "rules/table.smk"


if analysis.source == "persuasion":

    include: "rules/persuasion.smk"

else:

    include: "rules/factors.smk"
    include: "rules/review.smk"
    include: "rules/evaluate.smk"
    include: "rules/analyses.smk"
