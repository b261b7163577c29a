rule table:
    """Read the user's table of visits into transitions."""
    input:
        analysis.plan("table", settings=["columns", "table"], sources=analysis.sources),
        ancient(analysis.sources),
    output:
        analysis.receipt("table"),
        analysis.output("table", "transitions.safetensors"),
        analysis.output("table", "reading.json"),
    log:
        analysis.log("table"),
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(1000, 60),
        runtime=grows(15, 0.1),
    shell:
        RUN_STAGE


rule describe_table:
    """Put the protocol and the table into words and counts, for the report."""
    input:
        analysis.plan(
            "describe_table",
            settings=["columns", "question.higher_is_better", "model.record"],
            reads=["transitions.safetensors", "reading.json"],
        ),
    output:
        analysis.receipt("describe_table"),
        analysis.output("describe_table", "description.json"),
    log:
        analysis.log("describe_table"),
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(1000, 4),
        runtime=grows(10),
    shell:
        RUN_STAGE
