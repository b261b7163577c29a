# Negative advertising in 114 US campaigns (Blackwell, 2013). See docs/real-studies.md.
# Data: `Blackwell` of the R package CBPS (GPL), with _ for . in the names.
study: blackwell
source: table
data: blackwell.csv
columns:
  subject: demName
  time: time
  state: [d_gone_neg_l1, d_gone_neg_l2, d_neg_frac_l3, camp_length, deminc, base_poll, base_und, office,
          year_2002, year_2004, year_2006]
  record_derived: [d_gone_neg_l1, d_gone_neg_l2, d_neg_frac_l3]
  action: d_gone_neg
  outcome: demprcnt
record: exact
analyses: []
policies:
  - {name: more negative, odds: 2}
  - {name: less negative, odds: 0.5}
  - {name: always negative, action: 1}
  - {name: never negative, action: 0}
report: {outcome: vote share, treatment: negative advertising, step_length: 1 week}
