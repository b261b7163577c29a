# A module with the rules of one specification.

analysis = config["analysis"]


include: "analysis.smk"
include: "rules/report.smk"
