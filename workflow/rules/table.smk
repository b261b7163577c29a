rule table:
    """Read the user's table of visits into transitions."""
    input:
        study.plan("table", "columns", "table", sources=study.sources),
        ancient(study.sources),
    output:
        study.receipt("table"),
        "<results>/transitions.safetensors",
        "<results>/reading.json",
    log:
        "<logs>/table.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(1000, 60),
        runtime=grows(15, 0.1),
    shell:
        RUN_STAGE


rule check:
    """Refuse a policy that does not fit the table's actions, before anything is fitted."""
    input:
        study.plan("check", "question", "model"),
        "<results>/transitions.safetensors",
    output:
        study.receipt("check"),
    log:
        "<logs>/check.log",
    priority: 10
    localrule: True
    conda:
        ENVIRONMENT
    threads: 64  # all cores, so that it runs alone, and first
    resources:
        mem_mb=grows(1000, 4),
        runtime=grows(10),
    shell:
        RUN_STAGE


rule describe_table:
    """Put the protocol and the table into words and counts, for the report."""
    input:
        study.plan("describe_table", "columns", "question.higher_is_better", "model.record"),
        "<results>/transitions.safetensors",
        "<results>/reading.json",
    output:
        study.receipt("describe_table"),
        "<results>/description.json",
    log:
        "<logs>/describe_table.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(1000, 4),
        runtime=grows(10),
    shell:
        RUN_STAGE
