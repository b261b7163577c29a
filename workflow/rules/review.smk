if analysis.charts:
    IS_TABLE = analysis.source == "table"

    rule charts:
        """Put the answers of the chart review into the log."""
        input:
            analysis.plan(
                "charts",
                settings=[
                    "source",
                    *(["columns", "table"] if IS_TABLE else ["cohort.step_hours", "surrogate"]),
                ],
                reads=analysis.if_made("steps.parquet"),
                sources=analysis.sources * IS_TABLE + analysis.charts,
            ),
            ancient(analysis.sources * IS_TABLE + analysis.charts),
        output:
            analysis.receipt("charts"),
            analysis.output("charts", "reviewed.safetensors"),
        log:
            analysis.log("charts"),
        priority: AWAITED
        conda:
            ENVIRONMENT
        threads: 1
        resources:
            mem_mb=grows(1000, 100, per_step=0.005),
            runtime=grows(15, 0.1),
        shell:
            RUN_STAGE


if analysis.is_main and analysis.settings["model"]["record"] != "exact":

    rule forecast:
        """Forecast the primary interval's width against the number of charts reviewed."""
        input:
            analysis.plan(
                "forecast", settings=[*QUESTION, "question.primary", "model"], reads=[analysis.transitions]
            ),
        output:
            analysis.receipt("forecast"),
            analysis.output("forecast", "models/forecast.safetensors"),
        log:
            analysis.log("forecast"),
        conda:
            ENVIRONMENT
        threads: 1
        resources:
            mem_mb=grows(2000, 10),
            runtime=grows(15, 0.2),
        shell:
            RUN_STAGE
