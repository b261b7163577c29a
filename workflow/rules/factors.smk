# Several starts are fitted side by side, each in a job. A single one needs no job of its own.
N_STARTS = analysis.settings["factors"]["n_starts"]
STARTS = ["models/encoder-{fold}.safetensors"] if N_STARTS > 1 else []

if STARTS:

    rule encoder:
        """Fit the quantised trajectory encoder from one start."""
        input:
            analysis.plan(
                "encoder",
                settings=["factors"],
                reads=["transitions.safetensors"],
                n_parts=N_STARTS,
                on_request=not analysis.needs_encoder,
            ),
        output:
            analysis.receipt("encoder"),
            analysis.output("encoder", "models/encoder-{fold}.safetensors"),
        log:
            analysis.log("encoder"),
        priority: AWAITED
        conda:
            ENVIRONMENT
        threads: 1
        resources:
            mem_mb=grows(2000, 8),
            runtime=grows(20, 0.3),
        shell:
            RUN_STAGE


rule factors:
    """Keep the best start of the encoder, and give each subject its code."""
    input:
        analysis.plan(
            "factors",
            settings=["factors"],
            reads=["transitions.safetensors", *STARTS],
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
