# A target trial in a SIMULATED dispensing cohort, with validated charts. See docs/trials.md.
#   envs/run unseen example --dispensing dispensing.csv
#   envs/run snakemake --cores 2 --configfile config/dispensing-trial.yaml
study: dispensing-trial
source: table
data: dispensing.csv
columns:
  subject: id
  time: quarter
  state: [age, female, diabetes, severity]
  action: dispensed
  previous_action: true
  reward: event
  terminal: event
  validated_action: chart
  weight: weight
  cluster: clinic
eligibility:
  no dispensing for six months: count(dispensed, 2) == 0
  indicated: severity > -0.5
  18 months before the data end: quarter <= 8
time_zero: first  # or every, for sequential trials
horizon: 6
higher_is_better: false
policies:
  - {name: always treat, action: 1}
  - {name: never treat, action: 0}
  - {name: treat for a year, action: "1 if step < 4 else 0"}
primary: [always treat, never treat]
subgroups: [diabetes, female, age >= 75]
estimators: [corrected, drl]
n_types: 1
analyses: []
report:
  title: A preventive drug in new users
  simulated: true
  outcome: stroke
  treatment: the drug
  actions: {0: untreated, 1: treated}
  step_length: 3 months
  subject: patient
  labels:
    age: Age, years
    female: Female
    diabetes: Diabetes
    severity: Severity score
    age >= 75: Aged 75 or more
    steps since the first row: Quarters since registration
