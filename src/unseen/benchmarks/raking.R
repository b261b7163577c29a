# Rscript raking.R COHORT.csv DRAWS.csv RESULT.csv: the exposure's coefficient in each two-phase sample, by the
# survey package. The weights are raked to the influence functions of the whole cohort's regression on the
# record (Lumley, Shaw and Dai, 2011). On these files that does better than a regression on an imputed exposure.
suppressPackageStartupMessages(library(survey))
arguments <- commandArgs(trailingOnly = TRUE)
cohort <- transform(read.csv(arguments[1]), race = factor(race))
draws <- read.csv(arguments[2])
regression <- outcome ~ gold + age + male + race
truth <- coef(lm(regression, cohort))[["gold"]]
influence <- dfbeta(lm(regression, transform(cohort, gold = record))) * nrow(cohort)
colnames(influence) <- paste0("influence", seq_len(ncol(influence)))

one_draw <- function(draw) {
  design <- twophase(
    list(~1, ~1), strata = list(NULL, ~stratum), subset = ~chosen, method = "approx",
    data = cbind(cohort, influence, chosen = draw == 1)
  )
  raked <- calibrate(design, reformulate(colnames(influence)), phase = 2, calfun = "raking", force = TRUE)
  fit <- svyglm(regression, raked)
  ends <- confint(fit)["gold", ]
  data.frame(value = coef(fit)[["gold"]], se = SE(fit)[["gold"]], lower = ends[1], upper = ends[2], truth)
}

write.csv(do.call(rbind, suppressWarnings(lapply(draws, one_draw))), arguments[3], row.names = FALSE)
