# SIMULATED: starting HAART, by van der Wal and Geskus (2011). See docs/real-studies.md.
# Data: `haartdat` of the R package ipw (GPL). cd4 is its cd4.sqrt. died is derived: the next row's event.
study: haart
source: table
data: haart.csv
columns:
  subject: patient
  time: fuptime
  state: [sex, age, cd4]
  action: haartind
  previous_action: true  # once started, it stays on
  reward: died
  terminal: died
record: exact
analyses: []
higher_is_better: false
horizon: 20  # 2,000 days
policies:
  - {name: start now, action: 1}
  - {name: never, action: 0}
  - {name: start sooner, odds: 3}
  - {name: start later, odds: 0.333}
report: {title: When to start HAART (simulated data), outcome: death, treatment: HAART, step_length: 100 days}
