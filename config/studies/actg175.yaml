# The ACTG 175 trial: other regimens against zidovudine alone. See docs/real-studies.md.
# Data: `ACTG175` of the R package speff2trial (GPL-2).
study: actg175
source: table
data: actg175.csv
columns:
  subject: pidnum
  state: [age, wtkg, karnof, preanti, symptom, str2, cd40, cd80]
  action: treat
  propensity: 0.75
  outcome: cd420
record: exact
analyses: []
policies:
  - {name: other regimens, action: 1}
  - {name: zidovudine alone, action: 0}
