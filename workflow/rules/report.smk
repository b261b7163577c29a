rule report:
    """Write the page, and its figures and tables as files."""
    input:
        analysis.plan(
            "report",
            settings=["*"],
            reads=[
                analysis.transitions,
                "description.json",
                "models/evaluation.safetensors",
                *analysis.if_made("encoder_types.parquet", "truth.json", "learned_truth.parquet"),
                *analysis.if_made("models/sensitivity.safetensors", "models/rehearsal.safetensors"),
                *analysis.if_made("models/reference.safetensors", "models/forecast.safetensors"),
                *[(other, "conclusion.json") for other in analysis.specifications],
            ],
            is_last=True,
        ),
    output:
        analysis.receipt("report"),
        report(analysis.output("report", "report.html"), category=analysis.category),
        directory(analysis.output("report", "report")),
        analysis.output("report", "conclusion.json"),
        analysis.output("report", "exact_counts.html"),
    log:
        analysis.log("report"),
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(1000, 4),
        runtime=grows(10, 0.02),
    shell:
        RUN_STAGE
