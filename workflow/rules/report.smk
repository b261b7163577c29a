EARLIER_RECEIPTS = list(study.receipts)


rule report:
    """Write the page, and its figures and tables as files."""
    input:
        study.plan("report", "*"),
        "<results>/transitions.safetensors",
        "<results>/description.json",
        "<results>/encoder_types.parquet",
        "<results>/models/evaluation.safetensors",
        study.if_planned("truth", "<results>/truth.json"),
        study.if_planned("learned_truth", "<results>/learned_truth.parquet"),
        study.if_planned("sensitivity", "<results>/models/sensitivity.safetensors"),
        study.if_planned("rehearsal", "<results>/models/rehearsal.safetensors"),
        study.if_planned("reference", "<results>/models/reference.safetensors"),
        EARLIER_RECEIPTS,
    output:
        study.receipt("report"),
        report("<results>/report.html", category="Results"),
        directory("<results>/report"),
    log:
        "<logs>/report.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(1000, 4),
        runtime=grows(10, 0.02),
    shell:
        RUN_STAGE
