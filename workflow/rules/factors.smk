rule factors:
    """Fit the quantised trajectory encoder, and give each subject its code."""
    input:
        analysis.plan(
            "factors",
            settings=["factors"],
            reads=["transitions.safetensors"],
            on_request=not analysis.needs_encoder,
        ),
    output:
        analysis.receipt("factors"),
        analysis.output("factors", "models/encoder.safetensors"),
        analysis.output("factors", "encoder_types.parquet"),
    log:
        analysis.log("factors"),
    priority: AWAITED
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(2000, 8),
        runtime=grows(20, 0.3),
    shell:
        RUN_STAGE
