rule factors:
    """Fit the quantised trajectory encoder, and give each subject its code."""
    input:
        study.plan("factors", "factors"),
        "<results>/transitions.safetensors",
    output:
        study.receipt("factors"),
        "<results>/models/encoder.safetensors",
        "<results>/encoder_types.parquet",
    log:
        "<logs>/factors.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=grows(2000, 8),
        runtime=grows(20, 0.3),
    shell:
        RUN_STAGE
