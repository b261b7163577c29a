# The Mayo Clinic trial of D-penicillamine in primary biliary cirrhosis. See docs/real-studies.md.
# Data: `pbcseq` of the R package survival (Terry Therneau; LGPL). logbili is derived: the log of bili.
study: pbc
source: table
data: pbc.csv
columns:
  subject: id
  time: day
  state: [age, logbili, albumin, protime, edema]
  action: trt
  previous_action: true  # the arm was drawn once
  propensity: 0.5
  period: 365.25
  follow_up_end: futime
  status: status
  event: 2  # death
  censored: [0, 1]  # alive, or given a transplant
record: exact
analyses: []
higher_is_better: false
horizon: 8
policies:
  - {name: D-penicillamine, action: 1}
  - {name: placebo, action: 0}
report: {outcome: death, treatment: D-penicillamine, step_length: 1 year, subject: patient}
