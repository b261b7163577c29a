# Rscript survey.R TABLE.csv RESULT.csv: the crude difference, with the table's weights and clusters.
suppressPackageStartupMessages(library(survey))
arguments <- commandArgs(trailingOnly = TRUE)
design <- svydesign(~cluster, weights = ~weight, data = read.csv(arguments[1]))
fit <- svyglm(outcome ~ action, design)
write.csv(data.frame(value = coef(fit)[["action"]], se = SE(fit)[["action"]]), arguments[2], row.names = FALSE)
