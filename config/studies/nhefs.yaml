# Quitting smoking and weight gain, as in Hernán and Robins, Causal Inference: What If. See docs/real-studies.md.
# Data: NHEFS (US National Center for Health Statistics), as `nhefs` of the package causaldata (MIT).
study: nhefs
source: table
data: nhefs.csv
columns:
  subject: seqn
  state: [sex, race, age, education, smokeintensity, smokeyrs, exercise, active, wt71]
  action: qsmk
  outcome: wt82_71
table: {categorical: [education, exercise, active]}
record: exact
analyses: []
higher_is_better: false
policies:
  - {name: quit, action: 1}
  - {name: keep smoking, action: 0}
report: {outcome: weight gain, outcome_unit: kg, treatment: quitting smoking}
