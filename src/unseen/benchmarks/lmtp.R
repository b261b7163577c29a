# Rscript lmtp.R WIDE.csv RESULT.csv STEPS SEED: the risk of death under always and never treating, by lmtp.
suppressPackageStartupMessages(library(lmtp))
arguments <- commandArgs(trailingOnly = TRUE)
wide <- read.csv(arguments[1])
steps <- seq_len(as.integer(arguments[3])) - 1
set.seed(as.integer(arguments[4]))

at <- function(name) paste0(name, "_", steps)
state <- lapply(steps, function(step) grep(paste0("^s_.*_", step, "$"), names(wide), value = TRUE))
learners <- c("SL.glm", "SL.ranger")

one_policy <- function(policy, shift) {
  clock <- proc.time()
  fit <- suppressWarnings(lmtp_sdr(
    wide,
    trt = at("a"), outcome = at("died"), compete = at("left"), cens = at("seen"), time_vary = state,
    shift = shift, mtp = FALSE, outcome_type = "survival",
    k = 0, # it is told, as we assume, that the state is Markov
    learners_outcome = learners, learners_trt = learners, folds = 3,
    control = lmtp_control(.learners_outcome_folds = 2, .learners_trt_folds = 2)
  ))
  found <- tidy(fit) # of survival
  data.frame(
    policy = policy, value = 1 - found$estimate, se = found$std.error,
    lower = 1 - found$conf.high, upper = 1 - found$conf.low,
    cpu_seconds = sum((proc.time() - clock)[c("user.self", "sys.self")])
  )
}

write.csv(
  rbind(one_policy("always", static_binary_on), one_policy("never", static_binary_off)),
  arguments[2],
  row.names = FALSE
)
