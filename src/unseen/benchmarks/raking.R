# Rscript raking.R COHORT.csv DRAWS.csv RESULT.csv: the exposure's coefficient in each two-phase sample, by the
# survey package. The weights are raked to the influence functions of a regression on the whole cohort, whose
# exposure is the record, or else is imputed (Lumley, Shaw and Dai, 2011).
suppressPackageStartupMessages(library(survey))
arguments <- commandArgs(trailingOnly = TRUE)
cohort <- transform(read.csv(arguments[1]), race = factor(race))
draws <- read.csv(arguments[2])
regression <- outcome ~ gold + age + male + race
truth <- coef(lm(regression, cohort))[["gold"]]

one_draw <- function(draw) {
  cohort$chosen <- draws[[draw]] == 1
  imputation <- glm(gold ~ record + outcome + age + male + race, binomial, cohort, subset = chosen)
  exposures <- list(raking = cohort$record, `raking, imputed` = predict(imputation, cohort, type = "response"))
  do.call(rbind, lapply(names(exposures), function(method) {
    influence <- dfbeta(lm(regression, transform(cohort, gold = exposures[[method]]))) * nrow(cohort)
    colnames(influence) <- paste0("influence", seq_len(ncol(influence)))
    design <- twophase(
      list(~1, ~1), strata = list(NULL, ~stratum), subset = ~chosen, data = cbind(cohort, influence),
      method = "approx"
    )
    raked <- calibrate(design, reformulate(colnames(influence)), phase = 2, calfun = "raking", force = TRUE)
    fit <- svyglm(regression, raked)
    ends <- confint(fit)["gold", ]
    data.frame(draw, method, value = coef(fit)[["gold"]], se = SE(fit)[["gold"]], lower = ends[1], upper = ends[2], truth)
  }))
}

write.csv(do.call(rbind, suppressWarnings(lapply(names(draws), one_draw))), arguments[3], row.names = FALSE)
