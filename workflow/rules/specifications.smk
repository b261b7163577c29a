from unseen.planning.snakefile import rule_prefix

for number, specification in enumerate(analysis.specifications, start=1):
    prefix = rule_prefix(number, specification)

    module:
        name: prefix
        snakefile:
            "../specification.smk"
        config:
            {"analysis": specification}

    use rule * from prefix as prefix*


# A stage that analyses share has the same files in all of them, and the first rule for those makes them.
workflow.ruleorder(*(defined.name for defined in workflow.rules))


rule specifications:
    """Gather the contrasts and the estimates of all analyses."""
    input:
        analysis.plan(
            "specifications",
            settings=["specifications"],
            reads=[(other, "models/evaluation.safetensors") for other in study.analyses],
        ),
    output:
        analysis.receipt("specifications"),
        report(analysis.output("specifications", "specifications.csv"), category="Results"),
        report(analysis.output("specifications", "specification_estimates.csv"), category="Results"),
    log:
        analysis.log("specifications"),
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(1000, 4),
        runtime=grows(10),
    shell:
        RUN_STAGE
